"""The SSH tunnel to a host's Ollama."""
