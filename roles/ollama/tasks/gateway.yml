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

# These are includes, since Ansible fills in a `delegate_to` even for a task that it skips.
- name: Leave the gateway that the inventory has taken this host from
  ansible.builtin.include_role: {name: ollama_deploy.core.gateway, tasks_from: former, rolespec_validate: false}
  when:
    - __ollama_host.survey.relay_gateway not in (none, __ollama_settings.gateway_host)
    - "'models' in __ollama_stages"

- name: Update the gateway
  ansible.builtin.include_role: {name: ollama_deploy.core.gateway, rolespec_validate: false}
  vars:
    __ollama_is_member: true
    __ollama_gateway_changes: "{{ 'models' in __ollama_stages }}"
    __ollama_gateway_verifies: "{{ 'verify' in __ollama_stages }}"
  when:
    - __ollama_settings.gateway_host is not none and 'gateway' not in ansible_skip_tags
    - __ollama_stages | intersect(['models', 'verify']) != []

- name: Prune the names that the gateway no longer sends here
  ansible.builtin.include_tasks: again.yml
  when:
    - __ollama_outcome.owes_pruning | default(false)
    - "'models' in __ollama_stages and 'gateway' not in ansible_skip_tags"

- name: Add the gateway to ollama_deployment
  ansible.builtin.set_fact:
    ollama_deployment: "{{ ollama_deployment | combine({'gateway': __ollama_gateway.fact}) }}"
  when: __ollama_gateway.fact is defined
