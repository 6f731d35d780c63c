---
- name: Plan
  ansible.builtin.import_playbook: plan.yml

- name: Verify Ollama
  hosts: "{{ __ollama_hosts }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tasks:
    - name: Verify
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: serve, rolespec_validate: false}
      vars:
        __ollama_tagged_stages: [verify]
        __ollama_only_verify: true
