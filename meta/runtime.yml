---
requires_ansible: ">=2.19.0"
plugin_routing:
  modules:
    ollama_apt_wait:
      action_plugin: ollama_deploy.core.follow_job
    ollama_checkpoint:
      action_plugin: ollama_deploy.core.follow_job
    ollama_docker_gpu:
      action_plugin: ollama_deploy.core.follow_job
    ollama_install:
      action_plugin: ollama_deploy.core.follow_job
    ollama_models:
      action_plugin: ollama_deploy.core.follow_job
    ollama_nvidia_driver:
      action_plugin: ollama_deploy.core.follow_job
    ollama_preload:
      action_plugin: ollama_deploy.core.follow_job
    ollama_probe:
      action_plugin: ollama_deploy.core.follow_job
    ollama_image:
      action_plugin: ollama_deploy.core.follow_job
    ollama_prune:
      action_plugin: ollama_deploy.core.follow_job
    ollama_remove:
      action_plugin: ollama_deploy.core.follow_job
    ollama_service:
      action_plugin: ollama_deploy.core.follow_job
    ollama_store:
      action_plugin: ollama_deploy.core.follow_job
    ollama_volume:
      action_plugin: ollama_deploy.core.follow_job
