---
- name: Mount the volume, whose ledger describes the model
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_step:
    step: mount_volume
    options:
      device: "{{ __ollama_settings.volume }}"
      mount_point: "{{ __ollama_settings.volume_mount }}"
      allow_format: false

- name: Survey
  ansible.builtin.import_tasks: survey.yml
