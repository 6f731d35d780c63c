---
# It would go on taking the keys that it last had. It may be dead, so as in a visit, nothing fails.
- name: Leave
  ansible.builtin.import_tasks: ask.yml
  vars:
    __ollama_gateway_step: leave
    __ollama_is_member: true
    __ollama_is_former: true
    __ollama_is_visit: true
    __ollama_leaving: "{{ __ollama_located.batch }}"

- name: Say that it could not be told
  ansible.builtin.import_role: {name: ollama_deploy.core.ollama, tasks_from: show, rolespec_validate: false}
  vars:
    __ollama_text: |-
      This host has left the gateway on {{ __ollama_gateway.host }}, which this run could not change.
      {{ __ollama_gateway.failure if __ollama_gateway.host in groups.all else 'The inventory no longer has that host.' }}
      If it still runs, it takes its old keys. Stop it there with `systemctl disable --now ollama-gateway`.
  when: __ollama_gateway.failure is not none
