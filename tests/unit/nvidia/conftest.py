"""Surveys made by the survey module's own code, from the simulated nvidia-smi."""

import shutil
import sys
from pathlib import Path

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import nvidia, system

from tests.lab.nvidia import smi
from tests.unit.deploy.builders import survey


@pytest.fixture
def gpu_host(tmp_path, monkeypatch):
    shutil.copy(smi.SCRIPT, tmp_path)
    monkeypatch.setattr(system, "SYSTEM_PATH", f"{tmp_path}:{Path(sys.executable).parent}")

    def build(*cards, state=None, facts=None, **changes):
        (tmp_path / "nvidia-smi.json").write_text(smi.state(*cards, **state or {}))
        return survey(nvidia={"smi": nvidia.ask_smi(), **(facts or {})}, **changes)

    return build
