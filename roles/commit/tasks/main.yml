---
- name: Record the deployment
  ollama_deploy.core.ollama_checkpoint:
    state: committed
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
    store: "{{ __ollama.store }}"
    sees_every_name: "{{ __ollama.pruning.sees_every_name }}"
    record: "{{ __ollama.record }}"
    passed: "{{ __ollama_probe.evidence.seal | default(omit) }}"
  when:
    - __ollama_applied
    - not __ollama.settled.record or __ollama.needs_checkpoint or __ollama_probe.evidence is defined

- name: Remove the models that are no longer listed
  ollama_deploy.core.ollama_prune:
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
    store: "{{ __ollama.store }}"
    models: "{{ __ollama.models }}"
    sees_every_name: "{{ __ollama.pruning.sees_every_name }}"
    reclaim: "{{ __ollama.pruning.reclaim }}"
  register: __ollama_pruned
  when: __ollama_applied and __ollama_settings.prune_models

- name: Say what was not pruned
  ansible.builtin.debug:
    msg: "{{ __ollama_pruned.notes | join('\n') }}"
  when: __ollama_pruned.notes | default([]) | length > 0

- name: Preload
  ollama_deploy.core.ollama_preload:
    route: "{{ __ollama.route }}"
    url: "{{ __ollama.url }}"
    store: "{{ __ollama.store }}"
    models: "{{ __ollama.models | selectattr('preload') }}"
  when: __ollama.models | selectattr('preload') is any
