"""What every test shares: the lab's fixtures, and the settings of property-based tests."""

from hypothesis import HealthCheck, settings

from tests.lab.fixtures import host, lab, loopback_server, module_lab, ollama_host

__all__ = ["host", "lab", "loopback_server", "module_lab", "ollama_host"]

# Importing it simulates speeds in the process that does, which only a playbook's may.
collect_ignore = ["lab/speeds/sitecustomize.py"]

# The same examples in every run, and no verdict that depends on how busy the machine is.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
