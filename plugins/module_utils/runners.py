"""The processes that Ollama starts to run its models, one for each loaded file of weights."""

from __future__ import annotations

import re
from typing import NamedTuple

from . import processes
from .names import Names
from .system import Facts, read_text

# Both generations of the engine are started with these, and Ollama logs the same command.
ARGUMENTS = re.compile(r"--model .*?sha256-([0-9a-f]{64}).* --port (\d+)")
_GPU_DEVICE = re.compile(r"/dev/(nvidia\d|kfd|dri/|dxg)")


class RunnerProcess(NamedTuple):
    pid: int
    weights: str  # the digest
    port: int

    @property
    def holds_gpu(self) -> bool:
        return any(map(_GPU_DEVICE.match, processes.open_files(self.pid)))


def find_runners(server_pid: int) -> list[RunnerProcess]:
    runners = []
    for pid in processes.family(server_pid)[1:]:
        if found := ARGUMENTS.search(read_text(f"/proc/{pid}/cmdline").replace("\0", " ")):
            runners.append(RunnerProcess(pid, f"sha256:{found[1]}", int(found[2])))
    return runners


class Loaded(NamedTuple):
    row: Facts  # of `/api/ps`
    runner: RunnerProcess


def find_loaded(server_pid: int, names: Names, name: str) -> Loaded | None:
    """`/api/ps` alone will not do: it lists a runner that has crashed until a request needs it."""
    rows = names.running(name)
    runners = (r for r in find_runners(server_pid) if r.weights in names.weights(name))
    return next((Loaded(rows[0], runner) for runner in runners), None) if rows else None
