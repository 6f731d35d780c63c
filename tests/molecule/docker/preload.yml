---
- name: Preload the model
  ansible.builtin.import_playbook: ollama_deploy.core.site
  vars:
    ollama_models: [{name: "smol:135m", preload: true}]

- name: A new container gets the model again, with no run
  hosts: ollama
  gather_facts: false
  become: true
  tasks:
    - name: Remove the container, which the unit then recreates
      ansible.builtin.command: docker rm --force ollama-deploy
      changed_when: true

    - name: Wait until the model is held for ever
      ansible.builtin.uri:
        url: http://127.0.0.1:11434/api/ps
      register: loaded
      until: loaded.json.models[0].expires_at[:4] | default(0) | int > 2200
      retries: 60
      delay: 1

    - name: Have its runner give a token, inside the container's network
      ollama_deploy.core.ollama_survey:
      register: surveyed
      until: surveyed.survey.server.live.loaded | map(attribute='state') | list == ['answering']
      retries: 5
