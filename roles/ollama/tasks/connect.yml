---
- name: Check the inventory
  ollama_deploy.core.ollama_answer:
    needs_models: "{{ __ollama_needs_models | default(true) }}"
  register: __ollama_settings

- name: Wait for the host
  become: true
  become_user: root
  ollama_deploy.core.ollama_connect:
    wait_seconds: "{{ __ollama_settings.boot_wait_seconds }}"
    accept_host_key: "{{ __ollama_settings.accept_host_key }}"
  register: __ollama_contact
