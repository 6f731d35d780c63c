---
- name: Note the requests so far
  hosts: ollama
  gather_facts: false
  tasks:
    - name: Count the host's downloads
      ansible.builtin.set_fact:
        downloads_before: &downloads >-
          {{ lookup('file', molecule_ephemeral_directory ~ '/lab/requests.jsonl').splitlines()
             | map('from_json') | selectattr('client', '==', ansible_host)
             | selectattr('path', 'match', '/storage/') | length }}

- name: Switch to the native service
  ansible.builtin.import_playbook: ollama_deploy.core.site
  vars:
    ollama_install_method: script

- name: The container is gone
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: List the containers
      ansible.builtin.command: docker ps --all --quiet
      register: containers
      changed_when: false
      failed_when: containers.stdout != ''

    - name: Find no table, since the native service is private without one
      ansible.builtin.command: nft list tables
      register: tables
      changed_when: false
      failed_when: "'ollama_deploy' in tables.stdout"

- name: Switch back
  ansible.builtin.import_playbook: ollama_deploy.core.site

- name: The native service is off, and no model was downloaded again
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Read its state
      ansible.builtin.systemd_service:
        name: ollama
      register: native
      failed_when: "[native.status.ActiveState, native.status.UnitFileState] != ['inactive', 'disabled']"

    - name: Compare the downloads
      ansible.builtin.assert:
        that: 0 < downloads_before == downloads
      vars:
        downloads: *downloads
