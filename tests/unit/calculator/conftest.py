import json

import pytest

from tests.unit.calculator.configs import CONFIGS, RELEASES
from tests.unit.cli.conftest import cache_home, command

__all__ = ["cache_home", "command"]


@pytest.fixture
def config(tmp_path):
    """Write a config.json: one of `CONFIGS` or `RELEASES`, with any changes."""

    def config(name="gemma-3-27b", **changes):
        path = tmp_path / "config.json"
        path.write_text(json.dumps((CONFIGS | RELEASES)[name] | changes))
        return path

    return config
