---
- name: Bring back the server that worked
  ollama_deploy.core.ollama_checkpoint:
    state: restored
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
  register: __ollama_restored

- name: Report the failure
  ansible.builtin.fail:
    msg: |-
      {{ ansible_failed_result.msg | default(ansible_failed_task.name ~ ' failed.') }}
      {% if __ollama_restored.state is defined %}
      The change was rolled back: {{ __ollama_restored.state }}.
      {% endif %}
