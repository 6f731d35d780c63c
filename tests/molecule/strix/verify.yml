---
- name: Check the host, without the roles' help
  hosts: ollama
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Require Vulkan
      ansible.builtin.import_tasks: tasks/backend.yml
      vars:
        expected: [OLLAMA_IGPU_ENABLE=1, OLLAMA_LLM_LIBRARY=vulkan, OLLAMA_VULKAN=1]

    - name: Require the new limits after the user's own options, the groups, and a bounded wait for the GPU
      ansible.builtin.command: "{{ item.command }}"
      loop:
        - {command: cat /proc/cmdline, pattern: quiet splash ttm.pages_limit=29360128 amdgpu.lockup_timeout=60000$}
        - {command: id -nG ollama, pattern: "(?=.*render)(?=.*video)"}
        - {command: systemctl cat ollama, pattern: ExecStartPre=.*timeout 30 .*/dev/dri/renderD}
      register: found
      changed_when: false
      failed_when: found.stdout is not search(item.pattern)

    - name: Require that verification fails, since there is no GPU
      ansible.builtin.command:
        argv: [ansible-playbook, playbooks/verify.yml, -i, "{{ lab_inventory }}"]
        chdir: "{{ project }}"
      delegate_to: localhost
      register: verified
      changed_when: false
      failed_when: verified.rc == 0 or 'fell back to the CPU' not in verified.stdout

- name: Uninstall
  ansible.builtin.import_playbook: ../../../playbooks/uninstall.yml

- name: Check what is left
  hosts: ollama
  gather_facts: false
  tasks:
    - name: Require that the next boot has only the user's options
      ansible.builtin.shell: "! test -e {{ drop_in }} && grep 'quiet splash$' /boot/grub/cmdline"
      changed_when: false
