---
# Evaluated on use and never stored as a fact, since ollama_environment may hold secrets.
__ollama_variables: >-
  {{ dict(__ollama_settings.our_names | zip(query('ansible.builtin.vars', *__ollama_settings.our_names)))
     | combine(__ollama_settings.other_names, __ollama_settings.given_models) }}

# The role has no tags, so that nobody else's select it. Our playbooks map theirs to these stages.
__ollama_stages: >-
  {{ __ollama_tagged_stages | default(['host', 'server', 'models'] + ['verify'] | difference(ansible_skip_tags)) }}

# Ansible's default output is JSON, where text reads well only as a list of lines.
__ollama_prints_yaml: >-
  {{ lookup('ansible.builtin.config', 'result_format', plugin_type='callback', plugin_name='default') == 'yaml' }}
