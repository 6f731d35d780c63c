---
- name: Visit
  ansible.builtin.import_tasks: visit.yml
  vars:
    __ollama_wants_survey: false

- name: Say how the host is reached
  ansible.builtin.debug:
    msg:
      login: "{{ __ollama_contact.login }}"
      inventories: "{{ ansible_inventory_sources }}"
      tunnel_target: "{{ __ollama_settings.host | default(none) }}"
  register: __ollama_access
  tags: [result]

- name: Read what the host serves
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_clients:
  register: __ollama_served
  timeout: 60
  tags: [result]
