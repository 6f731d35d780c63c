---
- name: Survey the host
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_survey:
    models_dir: "{{ __ollama_settings.store }}"
    volume: "{{ __ollama_settings.volume }}"
    volume_mount: "{{ __ollama_settings.volume_mount }}"
    allow_from: "{{ __ollama_settings.allow_from | default([]) }}"
    show: "{{ __ollama_settings.names_to_show | default([]) }}"
    usage: "{{ __ollama_wants_usage | default(false) }}"
  register: __ollama_host
