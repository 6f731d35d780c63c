---
- name: Stop, since the host never settles
  ansible.builtin.fail:
    msg: >-
      The host changed after each of 10 plans, so the server was left as it is. Look in the tasks
      above for a change that keeps being undone, or wait for other runs to end. Then run again.
  when: __ollama_settings.round | default(1) >= 10

- name: Start a new round
  ansible.builtin.set_fact:
    __ollama_settings: "{{ __ollama_settings | combine({'round': __ollama_settings.round | default(1) + 1}) }}"
    __ollama_last_report: "{{ __ollama.report }}"
    __ollama_agreed: "{{ __ollama.agreed }}"
    __ollama_has_just_rebooted: "{{ __ollama_reboot | default({}) is changed }}"
    __ollama_prepared: {}
    __ollama_gpu: {}
    __ollama_reboot: {}
    __ollama_volume: {}

- name: Decide
  ansible.builtin.import_tasks: decide.yml

- name: Deploy
  ansible.builtin.include_tasks: deploy.yml
