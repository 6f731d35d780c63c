---
- name: Start a new round
  ansible.builtin.set_fact:
    __ollama_last_report: "{{ __ollama.report }}"
    __ollama_has_just_rebooted: "{{ __ollama_reboot | default({}) is changed }}"
    __ollama_prepared: {}
    __ollama_gpu: {}
    __ollama_reboot: {}
    __ollama_volume: {}

- name: Decide
  ansible.builtin.import_tasks: decide.yml

- name: Deploy
  ansible.builtin.include_tasks: deploy.yml
