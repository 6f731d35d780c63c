"""Make the lab's fixtures available to every test."""

from tests.lab.fixtures import host, lab, loopback_server, module_lab, ollama_host

__all__ = ["host", "lab", "loopback_server", "module_lab", "ollama_host"]

# Importing it simulates speeds in the process that does, which only a playbook's may.
collect_ignore = ["lab/speeds/sitecustomize.py"]
