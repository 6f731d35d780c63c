---
- name: Set the GPU's memory limit, job timeout and carve-out for the next boot
  ollama_deploy.core.ollama_step:
    step: request_boot
    options: "{{ __ollama.platform.tasks.boot }}"
  register: __ollama_gpu
