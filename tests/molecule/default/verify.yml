---
- name: The model answers
  hosts: ollama
  gather_facts: false
  tasks:
    - name: Ask
      ansible.builtin.import_tasks: ../common/tasks/ask.yml

    - name: Find that nothing of a gateway was installed, since the inventory names none
      ansible.builtin.command: >-
        find /etc /usr/sbin -name 'haproxy*' -o -name 'ollama-gateway*' -o -name 'ollama-relay*'
      become: true
      register: found
      changed_when: false
      failed_when: found.rc != 0 or found.stdout != ''
