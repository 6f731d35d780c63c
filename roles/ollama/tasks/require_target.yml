---
- name: Refuse to guess which hosts are meant  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      {% if __ollama_target %}No host matches `{{ __ollama_target }}`{% else %}The inventory has
      {{ groups.all | length }} hosts and no group named `ollama`{% endif %}, so nothing was done. Put
      the hosts for Ollama in the group `ollama`, or name them with -e ollama_target=PATTERN.
  run_once: true
  when: not __ollama_has_target if __ollama_target else groups.all | length > 1
