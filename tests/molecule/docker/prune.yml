---
- name: Leave a file that no model uses
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Make it old enough to prune
      ansible.builtin.file:
        path: &garbage /usr/share/ollama/.ollama/models/blobs/sha256-{{ '' | hash('sha256') }}
        state: touch
        modification_time: "202001010000.00"
        mode: "0644"

- name: Prune
  ansible.builtin.import_playbook: ollama_deploy.core.site
  vars:
    ollama_prune_models: true

- name: The file is gone, and so is the container that removed it
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Look for the file
      ansible.builtin.stat:
        path: *garbage
      register: garbage
      failed_when: garbage.stat.exists

    - name: List the containers
      ansible.builtin.command: docker ps --all --quiet
      register: containers
      changed_when: false
      failed_when: containers.stdout_lines | length != 1

    - name: Ask
      ansible.builtin.import_tasks: ../common/tasks/ask.yml
