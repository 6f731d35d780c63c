---
- name: Start three test hosts, one of them with an HAProxy of its own
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Bring the fleet up
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.molecule.gateway.fleet]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
