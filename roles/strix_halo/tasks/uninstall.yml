---
- name: Undo the GPU's boot options
  when: __ollama_host.survey.amd.boot.has_our_files | default(false)
  block:
    - name: Remove the GRUB drop-in
      ollama_deploy.core.ollama_boot:
        options: []

    - name: Say when that takes effect
      ansible.builtin.debug:
        msg: >-
          The GPU keeps its memory limit and job timeout until the next boot.
          The carve-out, the kernel and Mesa stay as they are.
