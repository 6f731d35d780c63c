---
- name: Visit
  ansible.builtin.import_tasks: visit.yml
  vars:
    __ollama_wants_usage: true

- name: Judge the host
  ollama_deploy.core.ollama_status:
    survey: "{{ __ollama_host.survey }}"
  register: __ollama_status
  tags: [result]

- name: Ask what a run would change
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
    ollama_full_check: false  # which would hash every model
  ollama_deploy.core.ollama_transaction:
    deployment: "{{ __ollama_status.to_preview }}"
    survey: "{{ __ollama_host.survey }}"
    stages: [server, models]
    only_verify: false
    login: "{{ __ollama_contact.login }}"
  check_mode: true
  register: __ollama_preview
  when: __ollama_status.to_preview is not none
  timeout: 30
  tags: [result]
