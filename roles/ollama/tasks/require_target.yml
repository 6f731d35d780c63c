---
- name: Refuse to guess which hosts are meant  # noqa: run-once[task]
  ansible.builtin.fail:
    msg: >-
      The inventory has {{ groups.all | length }} hosts and no group named `ollama`, so nothing was
      done. Put the hosts for Ollama in that group, or name them with -e ollama_target=PATTERN.
  run_once: true
  when: not __ollama_target and groups.all | length > 1
