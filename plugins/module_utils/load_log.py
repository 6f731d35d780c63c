"""What a server logged of one load. Its runners share one log, and do not name themselves."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import datetime

from . import processes
from .runners import ARGUMENTS, RunnerProcess
from .server import Server
from .system import FATAL, without_credentials

TELLING = re.compile(
    r"level=(WARN|ERROR)|inference compute|dropping integrated|Vulkan support|driver too old"
    r"|msg=load |starting llama-server|buffer size|llama_kv_cache|n_seq_max|n_ctx|offloaded"
    r'|overflowing|msg="(model weights|kv cache|compute graph|total memory)"|[Ee]rror'
    r"|failed to (initialize|allocate)|(alloc|Malloc|allocation) failed"
    r"|using device|Device \d+: |ggml_vulkan: (\d+ = |No devices)|no usable GPU|CLIP using"
    r'|msg="gpu memory"|out of memory|-capable device|speculative|memory_breakdown'
    r"|insufficient memory|[Cc]annot allocate memory|pthread_create failed|OOM killer|oom-kill"
)
START = re.compile(rf'msg="starting (?:runner|llama-server)".*{ARGUMENTS.pattern}')
_END = re.compile(r'msg="llama(?: runner|-server) started in ([\d.]+) seconds"')
_CLOCK_SLACK_SECONDS = 60  # The clock may have been set since the runner started.
_LEAD_SECONDS = 5  # Ollama warns of a setting that it drops just before it starts the runner.


def telling_lines(log: Iterable[str]) -> list[str]:
    telling = (line for line in log if TELLING.search(line) or FATAL.search(line))
    return [without_credentials(line)[:2000] for line in telling]


def load_of(server: Server, runner: RunnerProcess) -> list[str] | None:
    """None if the log no longer goes back that far, or has another load mixed into this one."""
    started_at = processes.started_at(runner.pid)
    for is_synced in (False, True):
        log = server.read_log(since=started_at - _CLOCK_SLACK_SECONDS, sync=is_synced)
        until = started_at + _CLOCK_SLACK_SECONDS
        if (load := cut_load(log, [runner.weights], runner.port, until)) is not None:
            return load
    return None


def last_load_in(
    log: list[str], weights: Collection[str], of_all: bool = False
) -> list[str] | None:
    """For a runner that has gone. With `of_all`, only if no other model was loaded after it."""
    starts = [found for line in reversed(log) if (found := START.search(line))][
        : 1 if of_all else None
    ]
    port = next((int(found[2]) for found in starts if f"sha256:{found[1]}" in weights), None)
    return cut_load(log, weights, port) if port else None


def failure_in(log: Iterable[str], weights: Collection[str]) -> list[str]:
    """The telling lines, without those of other models' loads and those that name other models."""
    lines, is_ours = [], True
    for line in log:
        named = {f"sha256:{digest}" for digest in re.findall(r"sha256-([0-9a-f]{64})", line)}
        is_about_ours = not named or not named.isdisjoint(weights)
        is_ours = is_about_ours if START.search(line) else is_ours or bool(_END.search(line))
        if is_about_ours and (is_ours or named):
            lines.append(line)
    return telling_lines(lines)


def cut_load(
    log: Iterable[str], weights: Collection[str], port: int, until: float = float("inf")
) -> list[str] | None:
    """Reads no further than it must, since a busy server's log is long."""
    lines = iter(log)
    warnings: list[str] = []
    for first in lines:
        start = START.search(first)
        if start and f"sha256:{start[1]}" in weights and int(start[2]) == port:
            break
        if logged_at(first) > until:
            return None
        if start or _END.search(first):
            warnings.clear()
        elif "level=WARN" in first:
            warnings.append(first)
    else:
        return None
    began = logged_at(first)
    load = [line for line in warnings if began - logged_at(line) < _LEAD_SECONDS] + [first]
    for line in lines:
        if START.search(line):
            return None
        if end := _END.search(line):
            if logged_at(line) - float(end[1]) > began - 0.02:  # The duration is rounded.
                return telling_lines(load)
            # An earlier load has ended. From 0.30 loads take turns, and that line is only an echo.
            if "starting runner" in first:
                return None
        load.append(line)
    return None


def logged_at(line: str) -> float:
    """Zero for a runner's own lines, which have no time."""
    found = re.match(r"time=(\S+T[\d:]+\.\d+(?:Z|[+-][\d:]+)) ", line)
    return datetime.strptime(found[1], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() if found else 0
