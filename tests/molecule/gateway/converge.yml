---
- name: Deploy the fleet and its gateway
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run site.yml, with thousands of lines of output that only its log should get
      ansible.builtin.command:
        argv: [ansible-playbook, site.yml, --diff, -vvv, --inventory, "{{ molecule_ephemeral_directory }}/lab/inventory"]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      register: deployed
      changed_when: deployed.stdout is search(' changed=[1-9]')
