"""Remember what a server has loaded, and put that back after loading other things."""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import NamedTuple

from .api import ApiError
from .jobs import Job
from .names import Names, full_name, is_kept_loaded
from .room import expiry_of
from .runners import find_loaded, find_runners, loaded_rows
from .server import Server
from .system import Facts, explain

UNLOAD_SECONDS = 60
FOR_EVER = -1


class Residency(NamedTuple):
    name: str  # as the server spells it
    context: int | None
    keep_alive: int = FOR_EVER


class AsFound:
    def __init__(self, job: Job, server: Server, names: Names, load_seconds: float) -> None:
        """Make it while no request is in progress."""
        self._job, self._server, self._names, self._timeout = job, server, names, load_seconds
        self._ours: set[str] = set()
        # In the order to load in, as in `room.gpu_first`.
        rows = sorted(loaded_rows(server.pid, names), key=lambda row: -row.get("size_vram", 0))
        self._found = [self._residency(row) for row in rows]

    def will_load(self, name: str) -> None:
        self._ours.add(name)

    def unload(self, name: str) -> None:
        """Ollama lets the requests in progress end first, and unlists a runner before it exits."""
        deadline = time.monotonic() + UNLOAD_SECONDS
        if loaded := find_loaded(self._server.pid, self._names, name):
            self._names.unload(loaded.row)
            while loaded.runner in find_runners(self._server.pid) and time.monotonic() < deadline:
                time.sleep(0.05)

    def put_back(self, keep_alive: float, *, has_clients: bool) -> list[str]:
        """Returns what could not be. For clients, ours stay for the server's `keep_alive`."""
        wanted, failures = {(one.name, one.context) for one in self._found}, {}
        for row in self._rows():
            is_ours = full_name(row["name"]) in self._ours
            if is_ours and (row["name"], row.get("context_length")) not in wanted:
                if has_clients:
                    self._load(Residency(row["name"], row.get("context_length"), int(keep_alive)))
                else:
                    self.unload(full_name(row["name"]))
        for one in self._found:
            if full_name(one.name) in self._ours or not self._is_loaded(one):
                with suppress(Exception):  # A run that has been taken over still puts them back.
                    self._job.report(f"loading {one.name} as it was")
                try:
                    self._load(one)
                except ApiError as error:
                    failures[one] = explain(error)
        return [
            f"{one.name} was loaded, and is not now: {failures.get(one, 'another took its place')}"
            for one in self._found
            if not self._is_loaded(one)
        ]

    def _rows(self) -> list[Facts]:
        return loaded_rows(self._server.pid, self._names)

    def _is_loaded(self, one: Residency) -> bool:
        return any((row["name"], row.get("context_length")) == one[:2] for row in self._rows())

    def _residency(self, row: Facts) -> Residency:
        """The API shows only when a model expires. A request starts its whole keep-alive again."""
        one = Residency(row["name"], row.get("context_length"))
        if is_kept_loaded(row):
            return one
        seconds = expiry_of(row) - time.time()
        self._request(one, {})
        time.sleep(0.1)  # The timer is set after the reply.
        for again in self._names.running(full_name(one.name)):
            seconds = max(seconds, expiry_of(again) - time.time())
        return one._replace(keep_alive=max(math.ceil(seconds), 1))

    def _load(self, one: Residency) -> None:
        self._request(one, {"keep_alive": one.keep_alive})

    def _request(self, one: Residency, more: Facts) -> None:
        embeds = "embedding" in self._names.capabilities(full_name(one.name))
        request = {"model": one.name, "options": {"num_ctx": one.context} if one.context else {}}
        path = "/api/embed" if embeds else "/api/generate"
        self._names.api.call(path, request | more, self._timeout)
