"""The processes that Ollama starts to run its models, one for each loaded file of weights."""

from __future__ import annotations

import re
from typing import NamedTuple

from . import processes
from .names import Names, full_name
from .system import Facts, read_text

# Both generations of the engine are started with these, and Ollama logs the same command.
ARGUMENTS = re.compile(r"--model .*?sha256-([0-9a-f]{64}).* --port (\d+)")
_GPU_DEVICE = re.compile(r"/dev/(nvidia\d|kfd|dri/|dxg)")


class RunnerProcess(NamedTuple):
    pid: int
    weights: str  # the digest
    port: int

    @property
    def is_llama_server(self) -> bool:
        """Or else Ollama's own runner, of a release before 0.30."""
        return "\0runner\0" not in read_text(f"/proc/{self.pid}/cmdline")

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


def loaded_rows(server_pid: int, names: Names) -> list[Facts]:
    """`/api/ps`, without the runners that have crashed."""
    rows, alive = names.api.loaded(), {runner.weights for runner in find_runners(server_pid)}
    if len(rows) <= len(alive):
        return rows
    weights = (names.weights(full_name(row["name"])) for row in rows)
    return [row for row, found in zip(rows, weights, strict=True) if not found or found & alive]


def find_loaded(server_pid: int, names: Names, name: str) -> Loaded | None:
    """`/api/ps` alone will not do: it lists a runner that has crashed until a request needs it."""
    rows = names.running(name)
    runners = (r for r in find_runners(server_pid) if r.weights in names.weights(name))
    return next((Loaded(rows[0], runner) for runner in runners), None) if rows else None
