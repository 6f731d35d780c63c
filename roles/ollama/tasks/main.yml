---
- name: Plan
  ansible.builtin.import_tasks: plan.yml

- name: Deploy
  ansible.builtin.import_tasks: deploy.yml
