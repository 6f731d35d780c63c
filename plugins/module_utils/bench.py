"""Carry out the core's orders to time a model, under the host's lock, which stills the preloader.

Nothing is sent while a client's request is in progress, and a sample that one overlapped is marked.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from . import hangs, processes
from .api import Api
from .as_found import AsFound
from .jobs import SILENT_SECONDS, Job
from .last_pass import LAST_PASS
from .loading import load
from .names import Names
from .runners import RunnerProcess, find_loaded, find_runners
from .server import Server, current_server
from .speeds import last_speeds
from .store import Store
from .stored import RECORD
from .system import Facts, HostError, explain, read_json
from .timing import Stopwatch
from .traffic import Traffic
from .usage import EVENTS

HOLD_SECONDS = 600  # outlasts any gap between two samples, and still ends if this process is killed
WAIT_SECONDS, PAUSE_SECONDS = 20, 2  # for clients to pause, and for how long they must
MARK = "?ollama-deploy-bench"  # Ollama ignores a query, but logs it
_CLIENTS_REQUEST = re.compile(rf"{EVENTS['request']}(?!.*{re.escape(MARK)})")


class MarkedApi(Api):
    def stream(self, path: str, *arguments: Any, **named: Any) -> Iterator[Facts]:
        return super().stream(path + MARK, *arguments, **named)


class ClientsBusyError(Exception):
    """They did not pause."""


def bench(job: Job) -> Facts:
    """A question tells the core what is here, and each later one what came of its last order."""
    server, record = current_server(), RECORD.read()
    if not (record and server.pid and (url := server.url())):
        job.ask({"found": {"record": record}}, SILENT_SECONDS)
        return {}
    names = Names(MarkedApi(url))
    order = job.ask({"found": _describe(server, names, record)}, SILENT_SECONDS)
    rig = Rig(job, server, names, Store(record["store"]))
    try:
        while "model" in order:
            order = job.ask({"outcome": rig.carry_out(order)}, SILENT_SECONDS)
    finally:
        not_put_back = rig.put_back()
    return {"not_put_back": not_put_back}


def _describe(server: Server, names: Names, record: Facts) -> Facts:
    ledger = Store(record["store"]).ledger
    return {
        "record": record,
        "version": names.release,
        "keep_alive": processes.environment(server.pid).get("OLLAMA_KEEP_ALIVE", ""),
        "loaded": [row["name"] for row in names.api.loaded()],
        "last_passed": list(read_json(LAST_PASS).get("models", ())),
        "with_speeds": list(last_speeds()),
        "weights": {tag: sorted(names.weights(tag)) for tag in ledger.listed},
        "served": [
            {
                "name": names.spelling(name),
                "parents": sorted(names.parents(name)),
                "weights": sorted(names.weights(name)),
                "context": names.versions(name)[0].parameter_values().get("num_ctx"),
                "embedding": "embedding" in names.capabilities(name),
                "size_bytes": names.row(name)["size"],
                "modified_at": names.row(name)["modified_at"],
            }
            for name in ledger.served or ledger.listed
            if names.versions(name)
        ],
    }


class Rig:
    def __init__(self, job: Job, server: Server, names: Names, store: Store) -> None:
        self._job, self._server, self._names, self._store = job, server, names, store
        self._traffic = Traffic(server, names.api)
        self._as_found: AsFound | None = None
        self._keep_alive = 0.0
        self._warm: tuple[str, RunnerProcess, Stopwatch] | None = None
        self._has_met_clients = self._is_busy = False

    def carry_out(self, order: Facts) -> Facts:
        """Its repeats end early if they take longer than the core expected."""
        samples: list[Facts] = []
        model, deadline = order["model"], time.monotonic() + order["seconds"]
        self._keep_alive = order["keep_alive_seconds"]
        try:
            while not samples or (len(samples) < order["repeats"] and time.monotonic() < deadline):
                self._await_pause()
                self._job.report("measuring")
                if order["kind"] == "load":
                    samples.append(self._time_load(model, from_disk=order["from_disk"]))
                else:
                    samples.append(self._time_requests(model, order))
        except ClientsBusyError:
            return {"samples": samples, "is_busy": True}
        except HostError as error:
            return {"samples": samples, "error": explain(error)}
        return {"samples": samples}

    def put_back(self) -> list[str]:
        if self._as_found is None:
            return []
        if hung := hangs.hung_gpu_tasks():
            return [f"Nothing was loaded again, since the GPU's driver has hung: {hung[-1]}"]
        has_clients = self._has_met_clients or not self._traffic.is_quiet()
        return self._as_found.put_back(self._keep_alive, has_clients=has_clients)

    def _await_pause(self) -> None:
        """At first, and after a client was seen, a moment's quiet may be a gap between requests."""
        began = busy_at = time.monotonic()
        while True:
            if not self._traffic.is_quiet():
                self._is_busy = self._has_met_clients = True
                busy_at = time.monotonic()
                self._job.report("waiting for the clients to pause")
            elif time.monotonic() - busy_at > PAUSE_SECONDS or (
                self._as_found and not self._is_busy
            ):
                self._is_busy = False
                return
            if time.monotonic() - began > WAIT_SECONDS:
                raise ClientsBusyError
            time.sleep(0.1)

    def _time_load(self, model: Facts, *, from_disk: bool) -> Facts:
        """Also warms the model up, and returns that request as the sample's one reply."""
        name, names, pid = model["stored_serve_as"], self._names, self._server.pid
        if model["on_gpu"] and (hung := hangs.hung_gpu_tasks()):
            raise HostError(f"The GPU's driver has hung ({hung[-1]}). Reboot the host.")
        if self._as_found is None:
            self._as_found = AsFound(self._job, self._server, names, model["load_seconds"])
        self._as_found.will_load(name)
        self._as_found.unload(name)
        for digest in names.files(name) if from_disk else ():
            self._drop_from_page_cache(digest)
        others, since, began = set(find_runners(pid)), time.time(), time.monotonic()
        load(self._job, names.api, self._server, model, HOLD_SECONDS)
        sample: Facts = {"seconds": time.monotonic() - began}
        stopwatch = Stopwatch(names.api, model["serve_as"], model["load_seconds"])
        reply = stopwatch.embed(model["warm_up"]) if model["embedding"] else stopwatch.warm_up()
        sample |= {"replies": [reply], "had_clients": self._had_clients(since)}
        if loaded := find_loaded(pid, names, name):
            self._warm = name, loaded.runner, stopwatch
            sample["bytes_from_disk"] = processes.bytes_from_disk(loaded.runner.pid)
        return sample | {"made_room": not others <= set(find_runners(pid))}

    def _drop_from_page_cache(self, digest: str) -> None:
        """Only this file. The kernel may refuse, so the sample says what the runner really read."""
        with suppress(OSError), self._store.blob(digest).open("rb") as file:
            os.fdatasync(file)  # Pages that are still to be written cannot be dropped.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _time_requests(self, model: Facts, order: Facts) -> Facts:
        if not self._stopwatch(model):  # A client has had it unloaded, or loaded in its own way.
            self._time_load(model, from_disk=False)
        if not (stopwatch := self._stopwatch(model)):
            return {"had_clients": True}
        clients, since, began = order["clients"], time.time(), time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            each = pool.map(_client, [stopwatch] * clients, [order] * clients)
            replies = [reply for its_replies in each for reply in its_replies]
        sample = {"seconds": time.monotonic() - began, "replies": replies}
        return sample | {"had_clients": self._had_clients(since)}

    def _stopwatch(self, model: Facts) -> Stopwatch | None:
        if self._warm is None:
            return None
        name, runner, stopwatch = self._warm
        is_warm = name == model["stored_serve_as"] and runner in find_runners(self._server.pid)
        return stopwatch if is_warm else None

    def _had_clients(self, since: float) -> bool:
        """A client's request is either still in progress, or in the log."""
        self._is_busy = not self._traffic.is_quiet() or any(
            map(_CLIENTS_REQUEST.search, self._server.read_log(since))
        )
        self._has_met_clients |= self._is_busy
        return self._is_busy


def _client(stopwatch: Stopwatch, order: Facts) -> list[Facts]:
    """If a reply ends early, it may ask again for the rest, so that the server stays as busy."""
    if order["model"]["embedding"]:
        return [stopwatch.embed(order["prompt_tokens"], order["texts"])]
    replies: list[Facts] = []
    left = order["reply_tokens"]
    while left > 0 and len(replies) < order["tries"]:
        replies.append(stopwatch.generate(order["prompt_tokens"], left))
        del replies[-1]["text"]
        left -= replies[-1].get("eval_count", left)
    return replies
