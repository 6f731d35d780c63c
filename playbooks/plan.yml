---
# Changes nothing. site.yml and verify.yml start with it.

# `hosts` can use an inventory's ollama_target only once some play has run.
- name: Read the inventory
  hosts: all
  gather_facts: false
  tasks: []

- name: Size the models for each host
  hosts: "{{ __ollama_hosts }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tags: ["{{ __ollama_tags + ['plan'] | reject('in', ansible_skip_tags) }}"]
  tasks:
    - name: Check the choice of hosts
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: require_target, rolespec_validate: false}

    - name: Plan
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: plan, rolespec_validate: false}
