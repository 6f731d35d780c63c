"""Take turns with a server's clients: wait until they pause, and notice when they have come."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .api import Api
from .progress import Progress
from .server import Server
from .system import Facts
from .traffic import Traffic
from .usage import EVENTS

TURN_SECONDS = 20  # how long to wait for clients to pause
PAUSE_SECONDS = 2  # a shorter gap is only a client on the way to its next request
MARK = "?ollama-deploy"  # Ollama ignores a query, but logs it
_CLIENTS_REQUEST = re.compile(rf"{EVENTS['request']}(?!.*{re.escape(MARK)})")


class MarkedApi(Api):
    """Its requests can be told from a client's in the log."""

    def stream(self, path: str, *arguments: Any, **named: Any) -> Iterator[Facts]:
        return super().stream(path + MARK, *arguments, **named)


@dataclass
class ClientWatch:
    traffic: Traffic
    server: Server
    progress: Progress
    has_seen_any: bool = False

    def is_quiet(self) -> bool:
        is_quiet = self.traffic.is_quiet()
        self.has_seen_any |= not is_quiet
        return is_quiet

    def await_pause(self, *, however_short: bool = False) -> bool:
        """False if none comes."""
        began = busy_at = time.monotonic()
        while True:
            if not self.is_quiet():
                busy_at = time.monotonic()
                self.progress.report("waiting for the clients to pause")
            elif however_short or time.monotonic() - busy_at >= PAUSE_SECONDS:
                return True
            if time.monotonic() - began > TURN_SECONDS:
                return False
            time.sleep(0.1)

    def had_clients(self, since: float) -> bool:
        """A request is still in progress, or else in the log. Ours must go by a MarkedApi."""
        had = not self.is_quiet() or any(map(_CLIENTS_REQUEST.search, self.server.read_log(since)))
        self.has_seen_any |= had
        return had
