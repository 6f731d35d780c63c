---
- name: Wait until no other run is using the host
  ollama_deploy.core.ollama_step:
    step: wait_for_other_runs

- name: Reboot
  ansible.builtin.reboot:
    msg: ollama-deploy is rebooting for the GPU
    boot_time_command: "{{ __ollama_settings.boot_time_command }}"
  register: __ollama_reboot

- name: Wait for the boot to finish
  ollama_deploy.core.ollama_connect:
    wait_seconds: "{{ __ollama_settings.boot_wait_seconds }}"
