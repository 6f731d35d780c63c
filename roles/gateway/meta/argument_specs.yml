---
argument_specs:
  main:
    short_description: Bring the gateway on this host to the inventory, and verify it
    description: >-
      Changes its keys, certificate and list of hosts, and touches no Ollama. It takes the
      C(ollama_gateway_) variables that C(ansible-doc -t role ollama_deploy.core.ollama) lists.
