"""Let the requests in progress end before a server is stopped, which Ollama itself does not."""

from __future__ import annotations

import math
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from . import processes
from .api import Api
from .jobs import Job
from .server import Server
from .system import command_environment
from .traffic import Traffic

Drain = Callable[[Server], AbstractContextManager[None]]

STUCK_SECONDS = 60  # Requests on which nothing has been done for this long will never end.
# With no file descriptor to spare, Ollama accepts no connection and starts no request, while its
# streams go on. This needs no firewall. The limit goes back as our pipe closes, even if we die.
_ADMIT_NOTHING = """
before=$(prlimit --pid "$1" --nofile --output SOFT --noheadings --raw)
prlimit --pid "$1" --nofile=3:
echo done
read -r _
prlimit --pid "$1" --nofile="$before":
"""


@contextmanager
def drained(job: Job, server: Server, seconds: float) -> Iterator[None]:
    """Stop or restart the server inside the block. Negative seconds are no limit."""
    url = server.url() if server.pid and seconds else None
    if not (url and Api(url).version(timeout=10)):
        yield
        return
    traffic = Traffic(server, Api(url))
    if traffic.is_quiet():
        yield
        return
    deadline = time.monotonic() + (seconds if seconds > 0 else math.inf)
    # Those that wait in Ollama's queue need descriptors, so they are served first.
    earlier = {request.identity for request in traffic.requests()}
    is_over = _wait(
        job, traffic, deadline, lambda: earlier.isdisjoint(r.identity for r in traffic.requests())
    )
    with _admitting_nothing(server):
        if not (is_over and _wait(job, traffic, deadline, traffic.is_quiet)):
            job.notes.append(
                "Ollama was stopped with requests in progress, which were stuck or had outlasted "
                "ollama_drain_seconds."
            )
        yield


def _wait(job: Job, traffic: Traffic, deadline: float, is_over: Callable[[], bool]) -> bool:
    active_at = time.monotonic()
    while not is_over():
        if traffic.is_computing(0.2) or any(request.is_streaming for request in traffic.requests()):
            active_at = time.monotonic()
        if time.monotonic() > min(deadline, active_at + STUCK_SECONDS):
            return False
        job.advance("waiting for the requests in progress to end", 0)
    return True


@contextmanager
def _admitting_nothing(server: Server) -> Iterator[None]:
    pid = next((found["pid"] for found in server.listeners() if found["ours"]), server.pid)
    with subprocess.Popen(
        ["sh", "-c", _ADMIT_NOTHING, "sh", str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=command_environment(None),
        # In a container, root may not change the limits of another user's process.
        user=processes.owner(pid),
        group=processes.group(pid),
        start_new_session=True,
    ) as holder:
        if holder.stdout:
            holder.stdout.readline()
        yield
