import pytest

from ollama_deploy import playbook
from tests.unit.models.conftest import cache_home, registry, smol

__all__ = ["cache_home", "registry", "smol"]


@pytest.fixture(autouse=True)
def simulated_servers_are_healthy(monkeypatch):
    monkeypatch.setattr(playbook, "live_problems", lambda deployment, evidence: [])
