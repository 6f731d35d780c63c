import json
import sys
from typing import NamedTuple

import pytest

from ollama_deploy.cli.app import main
from tests.unit.models.conftest import cache_home, registry, smol

__all__ = ["cache_home", "registry", "smol"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys, monkeypatch):
    """Run a command line, given as words separated by spaces and then any further arguments."""

    def command(line, *more):
        monkeypatch.setattr(sys, "argv", ["ollama-deploy", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as exited:
            main()
        return Result(exited.value.code, *capsys.readouterr())

    return command
