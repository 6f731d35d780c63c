---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    ollama_install:
      action_plugin: ollama_deploy.core.ollama_step
    ollama_proxy:
      action_plugin: ollama_deploy.core.ollama_step
