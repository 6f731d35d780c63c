---
- name: Plan
  ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: plan}
