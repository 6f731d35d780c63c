"""The requests that a server is working on. Ollama does not list them, so ask the kernel."""

from __future__ import annotations

import re
import time
from typing import NamedTuple

from . import processes
from .api import Api
from .runners import RunnerProcess, find_runners
from .server import Server
from .system import run

CONTAINER_PORT = 11434
_CHECK_BYTES = len("OPTIONS * HTTP/1.0\r\n\r\n")  # with which a relay sees that the server is up
_BRIEF_REPLY_MS = 200  # a reply that goes on for longer is a stream
_LONGEST_PAUSE_MS = 2000  # between two pieces of a stream
_GLANCE_SECONDS = 0.3  # by which time a stream that has just begun shows as one


class Request(NamedTuple):
    identity: tuple[str, int]  # the peer, and how much it has sent: a connection may carry several
    is_streaming: bool  # or else it waits for its reply


class Traffic:
    def __init__(self, server: Server, api: Api) -> None:
        self._server = server
        self._port = CONTAINER_PORT if server.in_container else api.port

    def requests(self, runner: RunnerProcess | None = None) -> list[Request]:
        """Those in progress on one runner, or else on the server and all its runners."""
        runners = [runner] if runner else find_runners(self._server.pid)
        ports = [runner.port for runner in runners] + [self._port] * (runner is None)
        return [request for line in self._connections(ports) if (request := read_request(line))]

    def is_quiet(self) -> bool:
        if not self._connections([self._port]):
            return True
        # A client may keep its connection open between requests. And one that sends its next
        # request at once leaves no trace in the kernel's clock, so look at the runners too.
        return not (self.requests() or self.is_computing(_GLANCE_SECONDS) or self.requests())

    def is_computing(self, seconds: float, runner: RunnerProcess | None = None) -> bool:
        """Watches for that long. An idle runner wakes now and then, but for under 10 ms."""
        pids = [found.pid for found in ([runner] if runner else find_runners(self._server.pid))]
        before = {pid: processes.cpu_seconds(pid) for pid in pids}
        time.sleep(seconds)
        return any(processes.cpu_seconds(pid) - before[pid] > 0.015 for pid in pids)

    def _connections(self, ports: list[int]) -> list[str]:
        command = ["ss", "--tcp", "--numeric", "--no-header", "--oneline", "--info", "--extended"]
        command += ["state", "established", " or ".join(f"sport = :{port}" for port in ports)]
        if not processes.is_running(self._server.pid):
            return []
        with self._server.network():
            return run(*command).splitlines()


def read_request(connection: str) -> Request | None:
    """From a line of `ss`, which leaves out any figure that is zero."""
    figures = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)\b", connection)}
    if not figures.get("ino") or figures.get("bytes_received", 0) in (0, _CHECK_BYTES):
        return None  # not yet accepted, or not used by a client
    heard_ms, spoke_ms = figures.get("lastrcv", 0), figures.get("lastsnd", 0)
    is_waiting = heard_ms < spoke_ms or not figures.get("bytes_sent")
    is_streaming = spoke_ms < _LONGEST_PAUSE_MS and heard_ms - spoke_ms > _BRIEF_REPLY_MS
    if not (is_waiting or is_streaming):
        return None
    return Request((connection.split()[3], figures["bytes_received"]), not is_waiting)
