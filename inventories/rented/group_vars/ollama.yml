---
# Every variable is described by: ansible-doc -t role ollama_deploy.core.ollama
ollama_models:
  - name: qwen3:32b
    preload: true
ollama_keep_alive: forever  # the GPU is paid for either way

# A volume that outlives the VM saves downloading the models after each stop.
# ollama_volume: /dev/disk/by-id/YOUR_VOLUME
# ollama_allow_format: true  # only a device that is all zeros is ever formatted
