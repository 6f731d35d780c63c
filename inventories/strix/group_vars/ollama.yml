---
# Every variable is described by: ansible-doc -t role ollama_deploy.core.ollama
ollama_models:
  - name: qwen3.5:122b-a10b
    # Loaded at boot and held, so that no request waits minutes for it. Other models must then fit
    # beside it. Remove this to let large ones take turns.
    preload: true
ollama_kv_cache_type: q8_0

# The GPU's memory limit changes only at boot. With this, the run reboots and goes on.
# ollama_allow_reboot: true

# The server listens on loopback. To open it to your LAN, and to nothing else:
# ollama_allow_from: [192.0.2.0/24]
