---
# `hosts` can use an inventory's ollama_target only once some play has run.
- name: Read the inventory
  hosts: all
  gather_facts: false
  tasks: []

- name: Remove Ollama
  hosts: "{{ __ollama_hosts }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tasks:
    - name: Check the choice of hosts
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: require_target, rolespec_validate: false}

    - name: Uninstall
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: uninstall, rolespec_validate: false}

    - name: Leave the gateway
      ansible.builtin.include_role: {name: ollama_deploy.core.gateway, tasks_from: uninstall, rolespec_validate: false}
      vars:
        __ollama_is_member: true
        __ollama_leaving: "{{ ansible_play_hosts_all }}"
      when: __ollama_settings.gateway_host is not none

- name: Remove any gateway that the hosts above did not
  hosts: "{{ __ollama_gateways }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tags: [gateway]
  tasks:
    - name: Uninstall
      ansible.builtin.import_role: {name: ollama_deploy.core.gateway, tasks_from: uninstall, rolespec_validate: false}
