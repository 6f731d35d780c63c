"""What `ollama-deploy status` makes of a surveyed host."""
