"""Why each model was loaded again. At its default level Ollama logs loads, but never an unload.

So a cause is worked out from what lies between two loads of the same weights, and is `unknown`
where that does not tell.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ollama_deploy.inventory.values import seconds_to_ollama

Event = Mapping[str, Any]


class Reload(NamedTuple):
    at: float
    weights: str
    cause: str  # num_ctx, keep_alive, evicted, crash, failed_load, restart or unknown
    evicted_by: str | None = None


@dataclass
class _Run:
    """One runner's life, as far as the log shows it."""

    weights: str
    at: float
    context: str | None
    surely_used_at: float = 0
    maybe_used_at: float = 0  # A request's line does not name its model.
    end: str | None = None  # why it went, once it is known to have gone
    rival: str | None = None  # the weights for which it, or one beside it, was evicted


def find_reloads(
    events: Sequence[Event], keep_alive: str, most_loaded: str, preloaded: Collection[str] = ()
) -> list[Reload]:
    """Oldest first. The two settings are the running server's, and `preloaded` are weights."""
    if any(event["kind"] == "start" for event in events):  # An earlier one may have had others.
        keep_alive = most_loaded = ""
    return list(_Scheduler(keep_alive, most_loaded, preloaded).replay(events))


class _Scheduler:
    def __init__(self, keep_alive: str, most_loaded: str, preloaded: Collection[str]) -> None:
        self._preloaded = preloaded
        self._runs: dict[str, _Run] = {}  # the latest of each model
        self._loading: _Run | None = None
        self._has_seen_start = self._is_evicting = self._found_dead = False
        self._configure(keep_alive, most_loaded)

    def replay(self, events: Iterable[Event]) -> Iterator[Reload]:
        for event in events:
            match event["kind"]:
                case "start":
                    self._has_seen_start = True
                    self._await_next_load()
                    self._end(self._up(), "restart", event["at"])
                    self._configure(event.get("keep_alive", ""), event.get("most_loaded", ""))
                case "load":
                    weights = f"sha256:{event['weights']}"
                    self._loading = _Run(weights, event["at"], event.get("context"))
                case "context" if self._loading:
                    self._loading.context = event["context"]
                case "loaded" if self._loading:
                    yield from self._finish(self._loading, int(event["count"]), event["at"])
                case "failed" if self._loading or self._runs:
                    self._fail()
                case "evicting":
                    self._is_evicting = True
                case "found_dead":  # by the request that then loads it again
                    self._found_dead = True
                case "crash" if not self._loading and len(self._up()) == 1:
                    self._up()[0].end = "crash"
                case "create":  # which may give a name another context
                    for run in self._up():
                        run.context = None
                case "request":
                    self._use(event["at"])

    def _configure(self, keep_alive: str, most_loaded: str) -> None:
        seconds = seconds_to_ollama(keep_alive, math.nan)  # Nothing is more or less than nan.
        self._keep_alive = math.inf if seconds < 0 else seconds
        self._most_loaded = int(most_loaded) if most_loaded.isdecimal() else 0

    def _up(self) -> list[_Run]:
        return [run for run in self._runs.values() if run.end is None]

    def _use(self, at: float) -> None:
        up = self._up()
        for run in up:
            run.maybe_used_at = at
            if len(up) == 1:
                run.surely_used_at = at

    def _fail(self) -> None:
        """Before 0.30 a runner is counted as loaded while it still reads its weights."""
        failed = self._loading or max(self._runs.values(), key=lambda run: run.at)
        failed.end, self._runs[failed.weights] = "failed_load", failed
        self._await_next_load()

    def _await_next_load(self) -> None:
        self._loading, self._is_evicting, self._found_dead = None, False, False

    def _has_expired(self, run: _Run, at: float) -> bool:
        return run.weights not in self._preloaded and at - run.maybe_used_at > self._keep_alive

    def _end(self, runs: list[_Run], cause: str, at: float) -> None:
        for run in runs:
            run.end = "keep_alive" if self._has_expired(run, at) else cause

    def _finish(self, new: _Run, count: int, at: float) -> Iterator[Reload]:
        if last := self._runs.pop(new.weights, None):
            cause = self._cause(last, new)
            yield Reload(new.at, new.weights, cause, last.rival if cause == "evicted" else None)
        elif not self._has_seen_start:
            yield Reload(new.at, new.weights, "crash" if self._found_dead else "unknown")
        others = self._up()
        if count == 1:
            self._displace(others, new)
        elif count <= len(others):  # Some went, and only their next loads will show which.
            for run in others:
                run.rival = new.weights if self._made_room(run, new, len(others)) else None
        new.surely_used_at = new.maybe_used_at = at
        self._runs[new.weights] = new
        self._await_next_load()

    def _displace(self, gone: list[_Run], new: _Run) -> None:
        self._end(gone, "unknown", new.at)
        for run in gone:
            if self._made_room(run, new, len(gone)):
                run.end, run.rival = "evicted", new.weights

    def _made_room(self, run: _Run, new: _Run, loaded: int) -> bool:
        """Whether `new` found no room, at a time when `run` was still to be kept."""
        is_kept = run.weights in self._preloaded or new.at - run.surely_used_at < self._keep_alive
        if self._is_evicting:
            return is_kept or loaded == 1
        return is_kept and 0 < self._most_loaded <= loaded

    def _cause(self, last: _Run, new: _Run) -> str:
        if last.end:
            return last.end
        if self._found_dead:
            return "crash"
        if last.context and new.context and last.context != new.context:
            return "num_ctx"
        if last.rival:
            return "evicted"
        return "keep_alive" if self._has_expired(last, new.at) else "unknown"
