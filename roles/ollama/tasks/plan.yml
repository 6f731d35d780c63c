---
- name: Connect
  ansible.builtin.import_tasks: connect.yml

- name: Decide
  ansible.builtin.import_tasks: decide.yml
  vars:
    __ollama_is_first_plan: true
