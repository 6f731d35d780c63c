---
# Which hosts and stages a run is for.
__ollama_target: >-
  {{ ollama_target | default(none)
     or groups.all | map('extract', hostvars) | map(attribute='ollama_target', default='') | select | first
        | default('ollama' if 'ollama' in groups else '') }}
# With no host to act on, a play would end green and silent. So it takes them all, and refuses.
__ollama_has_target: "{{ query('ansible.builtin.inventory_hostnames', __ollama_target or '!all') != [] }}"
__ollama_hosts: "{{ __ollama_target if __ollama_has_target else 'all' }}"
# A play has only the tags that are not skipped, or skipping one would skip it whole.
__ollama_tags: "{{ ['host', 'server', 'models', 'verify'] | reject('in', ansible_skip_tags) }}"
# There are no hostvars under --syntax-check and --list-hosts.
__ollama_members: >-
  {{ query('ansible.builtin.inventory_hostnames', __ollama_hosts) | map('extract', hostvars)
     | selectattr('ollama_gateway_host', 'defined') if hostvars is defined else [] }}
# Those that no Ollama host has dealt with, as under `--limit GATEWAY` or `--tags gateway`.
__ollama_gateways: >-
  {{ __ollama_members | map(attribute='ollama_gateway_host') | map('string') | map('trim') | intersect(groups.all)
     | difference(__ollama_members | selectattr('__ollama_gateway.is_done', 'defined')
                  | map(attribute='__ollama_gateway.host')) or '!all' }}
