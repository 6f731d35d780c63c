---
- name: Survey
  ansible.builtin.import_tasks: survey.yml

- name: Look on the volume for a model that only the host has
  ansible.builtin.include_tasks: volume_first.yml
  when:
    - __ollama_settings.volume is not none and __ollama_settings.names_to_show | default([]) is any
    - __ollama_will_deploy | default(false) and 'host' in __ollama_stages and not ansible_check_mode
    - not __ollama_host.survey.volume.mounted | default(false)
    - lookup('ollama_deploy.core.ollama_describe', __ollama_variables, survey=__ollama_host.survey).needs_volume is defined

- name: Choose the quant, context and slots
  ollama_deploy.core.ollama_answer:
    value: "{{ __ollama_host.survey | ollama_deploy.core.ollama_plan(__ollama_variables, __ollama_described, __ollama_terms) }}"
  register: __ollama
  vars:
    __ollama_described: >-
      {{ lookup('ollama_deploy.core.ollama_describe', __ollama_variables, survey=__ollama_host.survey) }}
    __ollama_terms: "{{ none if __ollama_is_first_plan | default(false) else __ollama_agreed }}"

- name: Agree on weights with the other hosts behind the gateway
  ansible.builtin.include_tasks: agree.yml
  when: __ollama_settings.gateway_host is not none and __ollama.agreed is none

- name: Show the plan
  ansible.builtin.debug:
    msg: "{{ __ollama.report if __ollama_prints_yaml else __ollama.report.splitlines() }}"
  when: __ollama_is_first_plan | default(false) or __ollama.report != __ollama_last_report
