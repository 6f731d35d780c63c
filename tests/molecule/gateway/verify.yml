---
- name: Use the gateway, change what is behind it, and remove it
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the checks, in the order of their file
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, -p, "no:cacheprovider", --durations=6, tests/molecule/gateway/checks.py]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
