---
- name: Connect
  ansible.builtin.import_tasks: connect.yml
  vars:
    __ollama_needs_models: false

- name: Survey
  ansible.builtin.import_tasks: survey.yml

- name: Decide what to remove
  ollama_deploy.core.ollama_answer:
    remove_from: "{{ __ollama_host.survey }}"
  register: __ollama_removal

- name: Remove the server, and release its volume
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_step:
    step: uninstall
    options:
      removal: "{{ __ollama_removal }}"
      generation: "{{ __ollama_host.survey.generation }}"
      volume: "{{ __ollama_settings.volume }}"
      volume_mount: "{{ __ollama_settings.volume_mount }}"
  register: __ollama_removed

- name: Say what stays
  ansible.builtin.debug:
    msg: "{{ __ollama_removal.notes + __ollama_removed.notes }}"
  when: __ollama_removed.stale is undefined and __ollama_removal.notes + __ollama_removed.notes != []

- name: Remove a gateway on this host that no host names
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_relay:
    survey: "{{ __ollama_host.survey }}"
  when: __ollama_removed.stale is undefined and 'gateway' in __ollama_host.survey.proxies

- name: Start over, since another run has changed the host
  ansible.builtin.include_tasks: uninstall.yml
  when: __ollama_removed.stale is defined
