---
# Every variable is described by: ansible-doc -t role ollama_deploy.core.ollama
ollama_models:
  - qwen3:8b
