---
# What `ollama-deploy bench` runs. Leaves each server as it found it.

# `hosts` can use an inventory's ollama_target only once some play has run.
- name: Read the inventory
  hosts: all
  gather_facts: false
  tasks: []

- name: Measure each host
  hosts: "{{ __ollama_hosts }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tags: [always]
  tasks:
    - name: Check the choice of hosts
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: require_target, rolespec_validate: false}
      tags: [selection]

    - name: Measure
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: bench, rolespec_validate: false}
