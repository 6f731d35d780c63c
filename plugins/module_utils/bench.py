"""Carry out the core's orders to time a model, under the host's lock, which stills the preloader.

Nothing is sent while a client's request is in progress, and a sample that one overlapped is marked.
"""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

from . import hangs, processes
from .as_found import AsFound
from .as_served import served_facts
from .jobs import SILENT_SECONDS, Job
from .loading import load
from .names import Names
from .runners import RunnerProcess, find_loaded, find_runners
from .server import Server, current_server
from .store import Store
from .stored import RECORD
from .system import Facts, HostError, explain
from .timing import Stopwatch, drop_from_page_cache
from .traffic import Traffic
from .turns import ClientWatch, MarkedApi

HOLD_SECONDS = 600  # outlasts any gap between two samples, and still ends if this process is killed


def bench(job: Job) -> Facts:
    """A question tells the core what is here, and each later one what came of its last order."""
    server, record = current_server(), RECORD.read()
    if not (record and server.pid and (url := server.url())):
        job.ask({"found": {"record": record}}, SILENT_SECONDS)
        return {}
    names = Names(MarkedApi(url))
    loaded = [row["name"] for row in names.api.loaded()]
    order = job.ask(
        {"found": served_facts(server, names, record) | {"loaded": loaded}}, SILENT_SECONDS
    )
    rig = Rig(job, server, names, Store(record["store"]))
    try:
        while "model" in order:
            order = job.ask({"outcome": rig.carry_out(order)}, SILENT_SECONDS)
    finally:
        not_put_back = rig.put_back()
    return {"not_put_back": not_put_back}


class Rig:
    def __init__(self, job: Job, server: Server, names: Names, store: Store) -> None:
        self._job, self._server, self._names, self._store = job, server, names, store
        self._watch = ClientWatch(Traffic(server, names.api), server, job)
        self._as_found: AsFound | None = None
        self._keep_alive = 0.0
        self._warm: tuple[str, RunnerProcess, Stopwatch] | None = None
        self._may_be_busy = True  # Then a moment's quiet may be only a gap between requests.

    def carry_out(self, order: Facts) -> Facts:
        """Its repeats end early if they take longer than the core expected."""
        samples: list[Facts] = []
        model, deadline = order["model"], time.monotonic() + order["seconds"]
        self._keep_alive = order["keep_alive_seconds"]
        try:
            while not samples or (len(samples) < order["repeats"] and time.monotonic() < deadline):
                if (
                    self._may_be_busy or not self._watch.is_quiet()
                ) and not self._watch.await_pause():
                    return {"samples": samples, "is_busy": True}
                self._may_be_busy = False
                self._job.report("measuring")
                if order["kind"] == "load":
                    samples.append(self._time_load(model, from_disk=order["from_disk"]))
                else:
                    samples.append(self._time_requests(model, order))
        except HostError as error:
            return {"samples": samples, "error": explain(error)}
        return {"samples": samples}

    def put_back(self) -> list[str]:
        if self._as_found is None:
            return []
        if hung := hangs.hung_gpu_tasks():
            return [f"Nothing was loaded again, since the GPU's driver has hung: {hung[-1]}"]
        has_clients = self._watch.has_seen_any or not self._watch.is_quiet()
        return self._as_found.put_back(self._keep_alive, has_clients=has_clients)

    def _time_load(self, model: Facts, *, from_disk: bool) -> Facts:
        """Also warms the model up, and returns that request as the sample's one reply."""
        name, names, pid = model["stored_serve_as"], self._names, self._server.pid
        if model["on_gpu"] and (hung := hangs.hung_gpu_tasks()):
            raise HostError(f"The GPU's driver has hung ({hung[-1]}). Reboot the host.")
        if self._as_found is None:
            self._as_found = AsFound(self._job, self._server, names, model["load_seconds"])
        self._as_found.will_load(name)
        self._as_found.unload(name)
        if from_disk:
            drop_from_page_cache(self._store, names.files(name))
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
        self._may_be_busy = self._watch.had_clients(since)
        return self._may_be_busy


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
