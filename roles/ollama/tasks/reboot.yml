---
- name: Reboot
  ollama_deploy.core.ollama_reboot:
    drain_seconds: "{{ __ollama_settings.drain_seconds }}"
    msg: ollama-deploy is rebooting for the GPU
    boot_time_command: "{{ __ollama_settings.boot_time_command }}"
  register: __ollama_reboot

- name: Wait for the boot to finish
  ollama_deploy.core.ollama_connect:
    wait_seconds: "{{ __ollama_settings.boot_wait_seconds }}"
