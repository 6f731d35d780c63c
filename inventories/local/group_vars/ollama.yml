---
# Every variable is described by: ansible-doc -t role ollama_deploy.core.ollama
ollama_models:
  - name: qwen3:8b
    # Unless you also work at this machine: spare the first request the load, after a boot and after
    # five idle minutes. The model then holds its memory for good, which may be nearly all there is.
    # preload: true
