import json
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
def command(capsys):
    """Run a command line, given as words separated by spaces and then any further arguments."""

    def command(line, *more):
        with pytest.raises(SystemExit) as exited:
            main([*line.split(), *map(str, more)])
        return Result(exited.value.code, *capsys.readouterr())

    return command
