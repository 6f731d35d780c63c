---
- name: Show the result
  ansible.builtin.debug:
    msg: "{{ __ollama_text if __ollama_prints_yaml else __ollama_text.splitlines() }}"
