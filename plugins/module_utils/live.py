"""A look at the running server, which loads and unloads nothing. The core judges it."""

from __future__ import annotations

import time
from collections.abc import Iterable

from . import processes
from .api import Api, ApiError, NoReplyError
from .layout import PRELOAD_PLAN
from .load_log import last_load_in, load_of
from .names import Names
from .runners import Loaded, RunnerProcess, find_loaded, find_runners
from .server import Server
from .system import Facts, read_json, without_credentials
from .traffic import Traffic

# Under the 10 s after which Ollama would replace a silent runner, and so load the model again.
TOKEN_SECONDS = 8
PATIENT_SECONDS = 60  # for a runner that shows signs of life
RECENT_LINES = 3000
_BUSY_SECONDS = 2  # how long a runner that computes for a client is given to show a token


def look_at_models(server: Server, names: Names, wanted: Iterable[str]) -> list[Facts]:
    """Those of the wanted names that are loaded. Names that share weights share an entry."""
    found: dict[RunnerProcess, Facts] = {}
    for name in wanted:
        if loaded := find_loaded(server.pid, names, name):
            running, runner = loaded
            if runner not in found:
                found[runner] = {"names": [], **where_it_runs(server, loaded)}
                traffic = Traffic(server, names.api)
                found[runner] |= _sign_of_life(traffic, names.api, runner, running)
            found[runner]["names"].append(name)
    return list(found.values())


def where_it_runs(server: Server, loaded: Loaded) -> Facts:
    running, runner = loaded
    return {"running": running, "log": load_of(server, runner), "holds_gpu": runner.holds_gpu}


def _sign_of_life(traffic: Traffic, api: Api, runner: RunnerProcess, running: Facts) -> Facts:
    """A client's tokens are proof enough, and a request of ours would only queue behind them."""
    began, has_computed = time.monotonic(), False
    while not processes.is_stopped(runner.pid):
        if not (requests := traffic.requests(runner)):
            return _ask_for_token(traffic, api, runner, running)
        if any(request.is_streaming for request in requests):
            return {"state": "answering"}
        if has_computed and time.monotonic() - began > _BUSY_SECONDS:
            return {"state": "busy"}  # with a long prompt, most likely
        if time.monotonic() - began > PATIENT_SECONDS:
            break
        has_computed |= traffic.is_computing(0.2, runner)
    return {"state": "hung"}


def _ask_for_token(traffic: Traffic, api: Api, runner: RunnerProcess, running: Facts) -> Facts:
    for seconds in (TOKEN_SECONDS, PATIENT_SECONDS):
        used = processes.cpu_seconds(runner.pid)
        try:
            _request_token(api, running, seconds)
        except ApiError as error:
            if not processes.is_running(runner.pid):  # It has just been unloaded.
                return {"state": "busy"}
            if not (isinstance(error, NoReplyError) and str(error).endswith("timed out")):
                return {"state": "failing", "error": without_credentials(str(error))}
        else:
            return {"state": "answering"}
        if processes.cpu_seconds(runner.pid) - used < 0.05:
            break
        if any(request.is_streaming for request in traffic.requests(runner)):
            return {"state": "answering"}  # A client came first.
    return {"state": "hung"}


def _request_token(api: Api, running: Facts, seconds: float) -> None:
    """With the name and context that it was loaded with, since any other would load it again."""
    options = {"num_ctx": running["context_length"]} if running.get("context_length") else {}
    request = {"model": running["name"], "options": options | {"num_predict": 1}}
    try:
        api.call("/api/generate", request | {"prompt": "1", "raw": True, "stream": False}, seconds)
    except ApiError as error:
        if "does not support generate" not in str(error):
            raise
        api.call("/api/embed", request | {"input": "1"}, seconds)


def last_loads(server: Server, names: Names, wanted: Iterable[str]) -> Facts:
    """With nothing loaded, the latest load may still show that the server has lost its GPU."""
    log = list(server.read_log(sync=False, last=RECENT_LINES))
    loads = {name: last_load_in(log, names.weights(name), of_all=True) for name in wanted}
    return {name: load for name, load in loads.items() if load}


def look_at_server(server: Server, api: Api, ours: Iterable[str]) -> tuple[Names | None, Facts]:
    """`ours` are the names that a plan has used."""
    evidence, names = server.evidence(api, timeout=PATIENT_SECONDS / 2), None
    kept = read_json(PRELOAD_PLAN).get("models", [])
    evidence["preloaded"] = [model["stored_serve_as"] for model in kept if model["preload"]]
    if evidence["version"]:
        try:
            names = Names(api)
            stored = [name for name in ours if name in names]
            evidence["loaded"] = look_at_models(server, names, stored)
            evidence["has_other_models"] = len(find_runners(server.pid)) > len(evidence["loaded"])
            evidence["unreadable"] = [name for name in stored if not names.versions(name)]
        except ApiError as error:
            evidence["api_error"] = without_credentials(str(error))
    return names, evidence
