---
- name: Uninstall
  ansible.builtin.import_playbook: ollama_deploy.core.uninstall

- name: Nothing is left but the models
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Look for containers, units, rules and listeners
      ansible.builtin.shell: |
        set -o pipefail
        docker ps --all --quiet
        find /etc /run/systemd/system -name '*ollama*'
        nft list tables | grep ollama_deploy
        ss -Hltn sport = 11434
      args: {executable: /bin/bash}
      register: leftovers
      changed_when: false
      failed_when: leftovers.stdout != ''

    - name: Find the weights
      ansible.builtin.find:
        paths: /usr/share/ollama/.ollama/models/blobs
        size: 100m
      register: weights
      failed_when: weights.matched != 1
