"""Have each model loaded, question it, and collect what its runner logged. The core judges.

A model that is loaded stays loaded, and none is loaded where that would push a client out.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from .api import Api, ApiError
from .fill import Filler
from .hangs import hung_gpu_tasks
from .jobs import Job
from .live import look_at_server, where_it_runs
from .load_log import failure_in, last_load_in, telling_lines
from .loading import NoTurnError, load
from .names import Names
from .questions import question_model
from .room import evicts_from_cpu, gpu_first, has_room, is_as_planned
from .runners import Loaded, RunnerProcess, find_loaded, find_runners
from .server import Server, inspect_server
from .serving import mend_converted
from .system import Facts, without_credentials
from .traffic import Traffic
from .turns import TURN_SECONDS, ClientWatch

CONVERSION = re.compile(r'msg="([^"]*local compat[^"]*migration[^"]*)"')
SHORT_KEEP_ALIVE_SECONDS = 60
HOLD = "2h"  # long enough that no model expires while it, or another, is being checked


def gather_evidence(job: Job, plan: Facts) -> Facts:
    """Loads nothing on a server that is hung or lacks its GPU, or whose driver has hung."""
    server, api, needs_gpu = inspect_server(plan["route"]), Api(plan["url"]), plan["needs_gpu"]
    names, evidence = look_at_server(server, api, [m["stored_serve_as"] for m in plan["models"]])
    if not (server.pid and names) or "api_error" in evidence:
        return evidence
    start_log = start_lines(server) if needs_gpu else []
    is_hung = any(found["state"] == "hung" for found in evidence["loaded"])
    if not (is_hung or _found_no_gpu(start_log) or (needs_gpu and hung_gpu_tasks())):
        evidence |= Prober(names, server, job, plan, Traffic(server, api)).probe_all()
    return evidence | {"start_log": start_log, "hung_tasks": hung_gpu_tasks() if needs_gpu else []}


def fill_contexts(job: Job, plan: Facts, evidence: Facts) -> Facts:
    """Adds to evidence that has passed: on a model in the wrong place, a fill could take hours."""
    server, api = inspect_server(plan["route"]), Api(plan["url"])
    earlier = {found["serve_as"]: found for found in evidence["models"]}
    checked = [name for name, found in earlier.items() if not found.get("was_left_to_clients")]
    fills = Prober(Names(api), server, job, plan, Traffic(server, api)).fill_all(checked)
    return evidence | {
        "models": [found | fills.get(name, {}) for name, found in earlier.items()],
        "hung_tasks": hung_gpu_tasks() if plan["needs_gpu"] else [],
    }


def _found_no_gpu(start_log: list[str]) -> bool:
    return any("inference compute" in line and "library=cpu" in line for line in start_log)


def start_lines(server: Server) -> list[str]:
    """What the server said of its GPUs, which it looks for once, before any request."""
    return telling_lines(takewhile(lambda line: "[GIN]" not in line, server.read_log()))


@dataclass
class Prober:
    names: Names
    server: Server
    job: Job
    plan: Facts
    traffic: Traffic
    held: list[Facts] = field(default_factory=list)  # loaded with HOLD

    def probe_all(self) -> Facts:
        models, probes = self.plan["models"], []
        for model in self._in_turn():
            probes.append(self._probe(model))
            if "error" in probes[-1]:
                # A load that hung may be listed as running, and a keep-alive would try it again.
                return {"models": probes}
        still_loaded = [model["serve_as"] for model in models if self._loaded(model)]
        self._release_held()
        return {"models": probes, "still_loaded": still_loaded}

    def fill_all(self, served_names: list[str]) -> Facts:
        fills = {}
        for model in (model for model in self._in_turn() if model["serve_as"] in served_names):
            fills[model["serve_as"]] = found = self._fill(model)
            if "error" in found["fill"]:
                break
        self._release_held()
        return fills

    def _in_turn(self) -> list[Facts]:
        """Those that are loaded first, before a load can evict them. Then the residents, to see
        that they stay loaded together, and beside each of the others."""
        models = sorted(self.plan["models"], key=lambda m: (not self._loaded(m), not m["resident"]))
        return list(gpu_first(models))

    def _release_held(self) -> None:
        for model in self.held:
            if self._is_loaded_as_planned(model):
                self.names.api.load(model, self.plan["keep_alive_seconds"], model["load_seconds"])

    def _probe(self, model: Facts) -> Facts:
        found: Facts = {"serve_as": model["serve_as"], "had_clients": not self.traffic.is_quiet()}
        if found["had_clients"] and self._would_displace(model) and not self._clients_pause():
            return found | {"was_left_to_clients": True}
        began = time.time()
        try:
            if not self._is_loaded_as_planned(model):
                found["load_seconds"] = self._load(model)
                if self._was_converted(model, began):  # Clients will get the new copy, so try that.
                    self.unload(model)
                    mend_converted(self.job, self.names, self.server, self.plan["store"], model)
                    found["load_seconds"] = self._load(model)
            else:
                found["load_seconds"] = self._claim_runner(model)
            self.job.report(f"asking {model['serve_as']}")
            found["has_loaded"] = True
            capabilities = self.names.capabilities(model["stored_serve_as"])
            found |= question_model(self.names.api, model, capabilities)
        except NoTurnError:
            return found | {"was_left_to_clients": True}
        except ApiError as error:
            if self._is_serving_clients(model):  # Our question timed out in the queue.
                return found | {"had_clients": True, "was_left_to_clients": True}
            return found | self._failure(model, error, began)
        found["had_clients"] |= not self.traffic.is_quiet()
        return found | self._placement(model, began)

    def _fill(self, model: Facts) -> Facts:
        fill = self.plan["fills"][model["serve_as"]]
        filler = Filler(self.names.api, self.server, self.job, model, fill, self._take_turn)
        try:
            filler.run()
        except NoTurnError:
            return {"fill": filler.found | {"was_left_to_clients": True}}
        except ApiError as error:
            if str(error).endswith("timed out") and self._is_serving_clients(model):
                return {"fill": filler.found | {"was_left_to_clients": True}}
            failure = self._failure(model, error, filler.began)
            with suppress(ApiError):  # A runner that has lost its device fails every later request.
                self.unload(model)
            return {"fill": filler.found | failure}
        placement = self._placement(model, filler.began)
        return {"fill": filler.found} | (placement if "log" in placement else {})

    def _take_turn(self, model: Facts) -> RunnerProcess:
        """A long prompt holds up every client of its runner, so none begins while they are busy."""
        if not (self.traffic.is_quiet() or self._clients_pause()):
            raise NoTurnError
        if not self._is_loaded_as_planned(model):
            self._load(model)
        if not (loaded := self._loaded(model)):  # A client has had it unloaded already.
            raise NoTurnError
        return loaded.runner

    def _failure(self, model: Facts, error: ApiError, began: float) -> Facts:
        log = failure_in(self.server.read_log(began), self.names.weights(model["stored_serve_as"]))
        return {"error": without_credentials(str(error)), "log": log}

    def _placement(self, model: Facts, began: float) -> Facts:
        """Read last, since Ollama loads a model again if a client had it with other settings."""
        loaded = self._loaded(model)
        if loaded and is_as_planned(model, loaded.row):
            return where_it_runs(self.server, loaded)
        # A client has had it unloaded already, or loaded in its own way.
        weights = self.names.weights(model["stored_serve_as"])
        log = None if loaded else last_load_in(list(self.server.read_log(began)), weights)
        return {"log": log} if log else {"was_left_to_clients": True}

    def _loaded(self, model: Facts) -> Loaded | None:
        return find_loaded(self.server.pid, self.names, model["stored_serve_as"])

    def _is_loaded_as_planned(self, model: Facts) -> bool:
        loaded = self._loaded(model)
        return bool(loaded and is_as_planned(model, loaded.row))

    def _is_serving_clients(self, model: Facts) -> bool:
        loaded = None if self.traffic.is_quiet() else self._loaded(model)
        return bool(loaded and any(r.is_streaming for r in self.traffic.requests(loaded.runner)))

    def _would_displace(self, model: Facts) -> bool:
        if loaded := self._loaded(model):
            return not is_as_planned(model, loaded.row)
        rows = self.names.api.loaded()
        return evicts_from_cpu(self.plan, model, rows) or not has_room(self.plan, model, rows)

    def _clients_pause(self) -> bool:
        return ClientWatch(self.traffic, self.server, self.job).await_pause()

    def _load(self, model: Facts) -> float:
        """Returns how long it took."""
        keep_alive: float | str | None = -1 if model["preload"] else None
        seconds, is_one_of_several = self.plan["keep_alive_seconds"], len(self.plan["models"]) > 1
        could_expire = seconds < SHORT_KEEP_ALIVE_SECONDS or (
            model["resident"] and is_one_of_several
        )
        if keep_alive is None and seconds >= 0 and could_expire:
            keep_alive = HOLD
            self.held.append(model)
        began = time.monotonic()
        load(self.job, self.names.api, self.server, model, keep_alive)
        return time.monotonic() - began

    def _claim_runner(self, model: Facts) -> float | None:
        """Returns the time of the reload, if the runner had options that /api/ps does not show."""
        before, began = find_runners(self.server.pid), time.monotonic()
        load(self.job, self.names.api, self.server, model, None, TURN_SECONDS)
        seconds, loaded = time.monotonic() - began, self._loaded(model)
        return seconds if loaded and loaded.runner not in before else None

    def unload(self, model: Facts, before_each_try: Callable[[], None] = lambda: None) -> None:
        deadline = time.monotonic() + TURN_SECONDS
        while (loaded := self._loaded(model)) and time.monotonic() < deadline:
            before_each_try()
            self.names.unload(loaded.row)
            time.sleep(0.1)

    def _was_converted(self, model: Facts, began: float) -> bool:
        """From 0.40.2, a first load may start Ollama converting the file in the background."""
        before = self.names.digests(model["stored_serve_as"])
        deadline = time.monotonic() + model["load_seconds"]
        # The last step that was logged says that it is starting, has completed or has failed.
        while steps := CONVERSION.findall("\n".join(self.server.read_log(began))):
            self.job.report(f"waiting for Ollama to convert {model['serve_as']}")
            time.sleep(1)  # after the last step too, which is logged just before the name changes
            if "starting" not in steps[-1] or time.monotonic() > deadline:
                break
        self.names.refresh()
        return self.names.digests(model["stored_serve_as"]) != before
