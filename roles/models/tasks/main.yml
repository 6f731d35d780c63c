---
- name: Pull, check and name the models
  ollama_deploy.core.ollama_models:
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
    store: "{{ __ollama.store }}"
    models: "{{ __ollama.models }}"
    update: "{{ __ollama_settings.update_models }}"
    full_check: "{{ __ollama_settings.full_check }}"
    stall_seconds: "{{ __ollama_settings.pull_stall_seconds }}"
    tries: "{{ __ollama_settings.pull_tries }}"
  register: __ollama_stocked
  when: not __ollama.settled.models

- name: Say what Ollama changed in them
  ansible.builtin.debug:
    msg: "{{ __ollama_stocked.notes | join('\n') }}"
  when: __ollama_stocked.notes | default([]) | length > 0
