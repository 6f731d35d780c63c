"""`ollama-deploy bench`: what to measure in the time allowed, and what the samples mean."""
