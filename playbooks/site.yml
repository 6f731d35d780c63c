---
- name: Plan every host first
  ansible.builtin.import_playbook: plan.yml
  vars:
    __ollama_will_deploy: "{{ 'all' in ansible_run_tags or 'host' in ansible_run_tags }}"

- name: Deploy and verify Ollama
  hosts: "{{ __ollama_hosts }}"
  vars_files: [vars/selection.yml]
  serial: >-
    {{ groups.all | map('extract', hostvars) | map(attribute='__ollama_settings.serial', default=0)
       | select | first | default(0) }}
  gather_facts: false
  tags: ["{{ __ollama_tags }}"]
  tasks:
    - name: Deploy
      ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: serve, rolespec_validate: false}
      vars:
        __ollama_tagged_stages: >-
          {{ __ollama_tags if 'all' in ansible_run_tags
             else __ollama_tags | select('in', ansible_run_tags) or __ollama_tags }}

- name: Update any gateway that the hosts above did not
  hosts: "{{ __ollama_gateways }}"
  vars_files: [vars/selection.yml]
  gather_facts: false
  tags: [gateway]
  tasks:
    - name: Update
      ansible.builtin.import_role: {name: ollama_deploy.core.gateway, rolespec_validate: false}
