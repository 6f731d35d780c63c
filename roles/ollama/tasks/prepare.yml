---
- name: Install packages, and let the service's user reach the GPU
  ollama_deploy.core.ollama_step:
    step: prepare
    options:
      packages: "{{ __ollama.packages }}"
      newest: "{{ __ollama.platform.packages | length > 0 }}"  # GPU support is better in each update.
      wait_seconds: "{{ __ollama_settings.boot_wait_seconds }}"
      user: "{{ __ollama.service.user }}"
      groups: "{{ __ollama.service.missing_groups }}"
  register: __ollama_prepared
  when: __ollama.packages | length > 0 or __ollama.service.missing_groups | length > 0

- name: Prepare the GPU
  ansible.builtin.include_tasks: platform/{{ __ollama.platform.kind }}.yml
  when: __ollama.platform.tasks | length > 0

- name: Reboot
  ansible.builtin.include_tasks: reboot.yml
  when:
    - __ollama.platform.reboot
    - not __ollama_contact.is_local  # Ansible will not reboot the machine that it runs on.
    # A second reboot with nothing changed would end as the first did.
    - __ollama_gpu | default({}) is changed or not __ollama_has_just_rebooted | default(false)

- name: Stop, since the GPU is not ready
  ansible.builtin.fail:
    msg: "{{ __ollama.platform.stop }}"
  when: __ollama.platform.stop is not none and not (__ollama_was_prepared or __ollama.check_mode)

- name: Mount the volume for the models
  ollama_deploy.core.ollama_step:
    step: mount_volume
    options:
      device: "{{ __ollama_settings.volume }}"
      mount_point: "{{ __ollama_settings.volume_mount }}"
      allow_format: "{{ __ollama_settings.allow_format }}"
  register: __ollama_volume
  when: __ollama_settings.volume is not none and (__ollama.platform.stop is none or __ollama.check_mode)
