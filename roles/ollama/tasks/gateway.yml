---
- name: Bring the relay to the plan
  vars:
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_relay:
    survey: "{{ __ollama_host.survey }}"
    planned: "{{ __ollama_outcome.planned | default(__ollama) }}"
    deployed: "{{ ollama_deployment }}"
    login: "{{ __ollama_contact.login }}"
    ca_file: "{{ __ollama_gateway.ca_file | default(none) }}"
  register: __ollama_relay
  when: "'models' in __ollama_stages"

- name: Show what became of the relay
  ansible.builtin.import_tasks: show.yml
  vars:
    __ollama_text: "{{ __ollama_relay.report }}"
  when: __ollama_relay.report | default('') != ''

- name: Update the gateway
  when:
    - __ollama_settings.gateway_host is not none and 'gateway' not in ansible_skip_tags
    - __ollama_stages | intersect(['models', 'verify']) != []
  block:
    - name: Send it this host
      ansible.builtin.import_role: {name: ollama_deploy.core.gateway, rolespec_validate: false}
      vars:
        __ollama_is_member: true
        __ollama_gateway_changes: "{{ 'models' in __ollama_stages }}"
        __ollama_gateway_verifies: "{{ 'verify' in __ollama_stages }}"

    - name: Add it to ollama_deployment
      ansible.builtin.set_fact:
        ollama_deployment: "{{ ollama_deployment | combine({'gateway': __ollama_gateway.fact}) }}"
