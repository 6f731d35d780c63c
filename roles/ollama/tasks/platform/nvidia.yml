---
- name: Install NVIDIA's driver and the Container Toolkit, where they are needed
  ollama_deploy.core.ollama_step:
    step: prepare_nvidia
    options:
      driver: "{{ __ollama.platform.tasks.driver | default(none) }}"
      toolkit: "{{ __ollama.platform.tasks.docker | default(none) }}"
      cgroupfs: "{{ __ollama_settings.docker_cgroupfs }}"
      wait_seconds: "{{ __ollama_settings.boot_wait_seconds }}"
      drain_seconds: "{{ __ollama_settings.drain_seconds }}"
  register: __ollama_gpu
