---
- name: Update
  ansible.builtin.import_tasks: ask.yml
  vars:
    __ollama_gateway_step: update
