---
- name: Save the server as it is
  ollama_deploy.core.ollama_checkpoint:
    state: saved
    route: "{{ __ollama_host.survey.server.route }}"
    url: "{{ __ollama_host.survey.server.url | default(__ollama.url) }}"
    store: "{{ __ollama.store }}"
    names: "{{ __ollama.names_to_save }}"
  when: __ollama.needs_checkpoint

- name: Prepare the model store
  ollama_deploy.core.ollama_store:
    path: "{{ __ollama.store }}"
    owner: "{{ __ollama.service.user if __ollama.route == 'native' else omit }}"
  when: not __ollama.settled.store

- name: Configure
  ansible.builtin.import_tasks: configure.yml

- name: Install
  ansible.builtin.include_tasks:
    file: install.yml
    apply: {tags: server}
  when: __ollama.installation.reason is not none or __ollama.route == 'docker' or not __ollama_host.survey.unit_exists

- name: Run the server on these files
  ollama_deploy.core.ollama_service:
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
    outdated: "{{ __ollama_outdated }}"
  vars:
    __ollama_outdated: >-
      {{ __ollama_written is changed or __ollama_secrets is changed or __ollama.installation.reason is not none }}
  register: __ollama_service
  when: __ollama_outdated or not __ollama.settled.service
