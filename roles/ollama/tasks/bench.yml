---
- name: Visit
  ansible.builtin.import_tasks: visit.yml
  vars:
    __ollama_wants_gateway: false

- name: Measure the deployed models
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_bench:
    survey: "{{ __ollama_host.survey }}"
    quick: "{{ __ollama_quick | default(false) }}"
    models: "{{ __ollama_only_models | default([]) }}"
  register: __ollama_bench
  tags: [result]
