---
# Preparing a host reveals things, such as a GPU's memory or the models on a volume, and so may
# waiting for another run. Then the plan is made again, and this file starts over.
- name: Bring the host to its plan
  vars:  # of these tasks only, unlike a fact
    ansible_pipelining: true
    ansible_become: "{{ __ollama_contact.become }}"
    ansible_become_method: "{{ __ollama_contact.become_method }}"
    ansible_become_user: root
    __ollama_was_prepared: >-
      {{ not __ollama.check_mode and [__ollama_prepared, __ollama_gpu, __ollama_reboot, __ollama_volume]
         | select('defined') | select('changed') is any }}
  block:
    - name: Prepare the host
      ansible.builtin.include_tasks: prepare.yml
      when:
        - "'host' in __ollama_stages"
        - __ollama.needs_preparing or __ollama_settings.volume is not none

    - name: Change the server, all or nothing
      when: __ollama_stages | reject('==', 'host') is any and not __ollama_was_prepared
      block:
        - name: Install, configure, pull and verify
          ollama_deploy.core.ollama_transaction:
            deployment: "{{ __ollama }}"
            survey: "{{ __ollama_host.survey }}"
            stages: "{{ __ollama_stages }}"
            only_verify: "{{ __ollama_only_verify | default(false) }}"
            login: "{{ __ollama_contact.login }}"
          register: __ollama_outcome

        - name: Set ollama_deployment
          ansible.builtin.set_fact:
            ollama_deployment: "{{ __ollama_outcome.deployment }}"
          when: __ollama_outcome.stale is undefined

        - name: Show the result
          ansible.builtin.import_tasks: show.yml
          vars:
            __ollama_text: "{{ __ollama_outcome.report }}"
          when: __ollama_outcome.stale is undefined

    - name: Plan again
      ansible.builtin.include_tasks: again.yml
      when: __ollama_was_prepared or __ollama_outcome.stale is defined
