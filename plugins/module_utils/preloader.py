"""Keep the `preload` models loaded. This runs on the host by itself, as ollama-preload.service.

Clients come first: it acts only while no request is in progress, and evicts nothing of theirs.
"""

from __future__ import annotations

import fcntl
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from . import hangs, processes
from .api import Api
from .layout import HOST_LOCK, PRELOAD_PLAN
from .loading import load
from .names import Names
from .progress import Progress
from .room import gpu_first, is_due
from .runners import RunnerProcess, find_runners
from .server import Server, inspect_server
from .system import Facts, HostError, explain, read_json
from .traffic import Traffic

POLL_SECONDS = 2
# A client's keep_alive shows only in the API, which logs every call. So that is asked less often.
ASK_SECONDS = 30
SETTLED_SECONDS = 600  # a model that stays for this long was not being fought over
LONGEST_DELAY_SECONDS = 600.0
DELAY_PER_LOAD_SECOND = 5  # The longer a load takes, the longer a client may wait behind it.


@dataclass
class Backoff:
    """A model that keeps being evicted, or keeps crashing, waits ever longer for its next load."""

    delay_seconds: float = 0
    tried_at: float = float("-inf")

    def note_try(self, now: float, longest_seconds: float) -> None:
        is_repeat = now - self.tried_at < SETTLED_SECONDS + self.delay_seconds
        doubled = min(max(self.delay_seconds * 2, POLL_SECONDS), longest_seconds)
        self.delay_seconds, self.tried_at = doubled if is_repeat else 0, now


class Preloader:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._backoffs: dict[str, Backoff] = {}
        self._said: dict[str, str] = {}
        self._server: Server | None = None
        self._seen: tuple[Facts, list[RunnerProcess]] | None = None
        self._asked_at = self._changed_at = clock()

    def step(self) -> None:
        plan = read_json(PRELOAD_PLAN)
        if not (self._server and processes.is_running(self._server.pid)):
            self._server, self._seen = inspect_server(plan["route"]) if plan else None, None
        if not (plan and self._server and self._server.pid) or _is_host_locked():
            return
        seen = (plan, find_runners(self._server.pid))
        if seen != self._seen:
            self._changed_at = self._clock()
        elif self._clock() - self._asked_at < ASK_SECONDS:
            return
        self._seen, self._asked_at = seen, float("-inf")  # Ask again next time, unless all is done.
        names = Names(Api(plan["url"]))
        for model in gpu_first(model for model in plan["models"] if model["preload"]):
            if is_due(plan, model, names, self._server) and not self._keep(
                self._server, names, model
            ):
                return
        self._asked_at = self._clock()

    def say(self, topic: str, text: str) -> None:
        if self._said.get(topic) != text:
            self._said[topic] = text
            sys.stderr.write(f"{text}\n")

    def _keep(self, server: Server, names: Names, model: Facts) -> bool:
        """False if it must wait for a quiet moment."""
        name, backoff = model["serve_as"], self._backoffs.setdefault(model["load_key"], Backoff())
        if not Traffic(server, names.api).is_quiet():
            return False
        if self._clock() - self._changed_at < backoff.delay_seconds:
            return backoff.delay_seconds > ASK_SECONDS
        if model["on_gpu"] and (
            model["load_key"] in hangs.unfinished_loads() or hangs.hung_gpu_tasks()
        ):
            self.say(name, f"Not loading {name}: a load may have hung the GPU. Run site.yml.")
            return True
        began, longest_delay = self._clock(), LONGEST_DELAY_SECONDS
        self.say(name, f"Loading {name}, to hold it for ever.")
        try:
            load(Progress(), names.api, server, model, keep_alive=-1)
            self.say(name, f"Loaded {name}.")
            longest_delay = min(longest_delay, DELAY_PER_LOAD_SECOND * (self._clock() - began))
        except HostError as error:
            self.say(name, f"Could not load {name}: {explain(error)}")
        self._changed_at = self._clock()
        backoff.note_try(self._changed_at, longest_delay)
        return False


def _is_host_locked() -> bool:
    """A run is at work, and loads the models itself."""
    with HOST_LOCK.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a load can note its end
    preloader = Preloader()
    try:
        while True:
            try:
                preloader.step()
            except (HostError, OSError) as error:
                preloader.say("server", f"Waiting for Ollama: {explain(error)}")
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        return
