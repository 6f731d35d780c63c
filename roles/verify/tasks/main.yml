---
- name: Verify
  when: not ansible_check_mode
  block:
    - name: Load and question the models
      ollama_deploy.core.ollama_probe:
        route: "{{ __ollama.route }}"
        url: "{{ __ollama.url }}"
        store: "{{ __ollama.store }}"
        models: "{{ __ollama.models }}"
        plan_digest: "{{ __ollama.record.applied }}"
        needs_gpu: "{{ __ollama.platform.kind != 'cpu' }}"
        may_restart: "{{ not __ollama_verify_alone }}"
        keep_alive: "{{ __ollama.environment.keep_alive_seconds }}"
      register: __ollama_probe
      when: >-
        __ollama_verify_alone or not __ollama.settled.verification
        or __ollama_service | default({}) is changed or __ollama_stocked | default({}) is changed

    - name: Compare the server with the plan
      ansible.builtin.set_fact:
        __ollama_verdict: >-
          {{ __ollama_probe.evidence | default(__ollama_host.survey.server.evidence)
             | ollama_deploy.core.ollama_verdict(__ollama, inventory_hostname, __ollama_contact.login) }}

    - name: Fail
      when: __ollama_verdict.problems | length > 0
      block:
        - name: Forget any earlier pass
          ansible.builtin.file:
            path: "{{ __ollama_host.survey.paths.last_pass }}"
            state: absent

        - name: Report what differs from the plan
          ansible.builtin.fail:
            msg: "{{ __ollama_verdict.problems | join('\n') }}"

    - name: Show the result
      ansible.builtin.debug:
        msg: "{{ __ollama_verdict.summary }}"

- name: Say that nothing was verified
  ansible.builtin.debug:
    msg: Check mode loads no model, so nothing was verified.
  when: ansible_check_mode
