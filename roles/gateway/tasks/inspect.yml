---
- name: Inspect
  ansible.builtin.import_tasks: ask.yml
  vars:
    __ollama_is_member: true
    __ollama_gateway_step: "{{ 'visit' if __ollama_is_visit | default(false) else 'review' }}"
