---
# Connect and survey, for a command that only looks. Unlike a run, it waits for no boot, replaces no
# host key, and goes on past a mistake in the inventory. Timeouts keep one host from holding up all.
- name: Read the settings
  block:
    - name: Check the inventory
      ollama_deploy.core.ollama_answer:
        needs_models: false
      register: __ollama_settings
  rescue:
    - name: Look only where the host says that its models are
      ansible.builtin.set_fact:
        __ollama_settings:
          store: null
          volume: null
          volume_mount: /mnt/ollama
          gateway_host: "{{ ollama_gateway_host | default(none, true) }}"

# First, so that a host that is dead still reports its gateway.
- name: Look at the gateway
  ansible.builtin.include_role: {name: ollama_deploy.core.gateway, tasks_from: inspect}
  vars:
    __ollama_is_visit: true
  when: __ollama_wants_gateway | default(true) and __ollama_settings.gateway_host | default(none) is not none

- name: Reach the host
  become: true
  become_user: root
  ollama_deploy.core.ollama_connect:
    wait_seconds: 0
  register: __ollama_contact
  timeout: 30

- name: Survey
  ansible.builtin.import_tasks: survey.yml
  when: __ollama_wants_survey | default(true)
  timeout: 100  # A runner that may only be slow is given over a minute.
