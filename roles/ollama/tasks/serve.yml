---
- name: Deploy
  ansible.builtin.import_tasks: deploy.yml

- name: Join the gateway, or leave it
  ansible.builtin.include_tasks: gateway.yml
  when: __ollama_settings.gateway_host is not none or __ollama_host.survey.proxies != []
