---
# One host acts for all that share a gateway, and by delegation, so that --limit need not name it.
- name: Find the gateway
  ollama_deploy.core.ollama_gateway_find:
    step: "{{ __ollama_gateway_step }}"
    is_member: "{{ __ollama_is_member | default(false) }}"
    is_former: "{{ __ollama_is_former | default(false) }}"
    is_visit: "{{ __ollama_is_visit | default(false) }}"
  register: __ollama_located

- name: Reach the gateway's host
  become: true
  become_user: root
  ollama_deploy.core.ollama_connect:
    wait_seconds: "{{ 0 if __ollama_is_visit | default(false) else __ollama_located.boot_wait_seconds }}"
    accept_host_key: "{{ __ollama_located.accept_host_key and not __ollama_is_visit | default(false) }}"
    address: "{{ __ollama_located.address }}"
    returns_refusal: true
  delegate_to: "{{ __ollama_located.host }}"
  delegate_facts: true
  register: __ollama_gateway_contact
  when: __ollama_located.leader == inventory_hostname and not __ollama_located.contact

- name: Work on the gateway, to {{ __ollama_gateway_step }}
  vars:
    # A delegated task reads these among the other host's variables.
    __ollama_way_in: >-
      {{ hostvars[inventory_hostname]['__ollama_located'].contact | default(none)
         or hostvars[inventory_hostname]['__ollama_gateway_contact'] }}
    ansible_pipelining: true
    ansible_become: "{{ __ollama_way_in.become | default(false) }}"
    ansible_become_method: "{{ __ollama_way_in.become_method | default('sudo') }}"
    ansible_become_user: root
  ollama_deploy.core.ollama_gateway:
    step: "{{ __ollama_gateway_step }}"
    located: "{{ __ollama_located }}"
    contact: "{{ __ollama_way_in }}"
    is_member: "{{ __ollama_is_member | default(false) }}"
    leaving: "{{ __ollama_leaving | default([]) }}"
    targeted: "{{ query('ansible.builtin.inventory_hostnames', __ollama_hosts | default('all')) }}"
    changes: "{{ __ollama_gateway_changes | default(true) }}"
    verifies: "{{ 'verify' not in ansible_skip_tags and __ollama_gateway_verifies | default(true) }}"
  delegate_to: "{{ __ollama_located.host }}"
  register: __ollama_gateway_answer
  when: __ollama_located.leader == inventory_hostname

- name: Read how that went
  ollama_deploy.core.ollama_gateway_find:
    share: "{{ __ollama_located }}"
    is_visit: "{{ __ollama_is_visit | default(false) }}"
  register: __ollama_gateway
  tags: [result]

- name: Show the gateway
  ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: show, rolespec_validate: false}
  vars:
    __ollama_text: "{{ __ollama_gateway.report }}"
  when: __ollama_located.leader == inventory_hostname and __ollama_gateway.report | default('') != ''
