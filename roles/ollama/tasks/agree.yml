---
- name: Look at the gateway
  ansible.builtin.import_role: {name: ollama_deploy.core.gateway, tasks_from: inspect, rolespec_validate: false}

- name: Choose the weights of each shared name  # noqa: run-once[task]
  ollama_deploy.core.ollama_agree:
  run_once: true
  register: __ollama_agreement

- name: Plan for the agreed weights
  ollama_deploy.core.ollama_answer:
    own_plan: "{{ __ollama }}"
    survey: "{{ __ollama_host.survey }}"
    verdict: "{{ __ollama_agreement.verdicts[inventory_hostname] | default(none) }}"
  register: __ollama
