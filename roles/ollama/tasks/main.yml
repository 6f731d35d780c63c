---
- name: Plan
  ansible.builtin.import_tasks: plan.yml
  vars:
    __ollama_will_deploy: true

- name: Deploy
  ansible.builtin.import_tasks: serve.yml
