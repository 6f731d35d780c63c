"""A look at the running server, which loads and unloads nothing. The core judges it."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from . import processes
from .api import Api, ApiError, NoReplyError
from .layout import PRELOAD_PLAN
from .load_log import last_load_in, load_of
from .names import Names
from .room import is_due
from .runners import Loaded, RunnerProcess, find_loaded, find_runners
from .server import Server
from .system import Facts, read_json, without_credentials
from .traffic import Traffic

TOKEN_SECONDS = 8
PATIENT_SECONDS = 60  # for a runner that shows signs of life
RECENT_LINES = 3000
_EXIT_SECONDS = 0.5
_LOADING_BYTES = 16 << 20
_BUSY_SECONDS = 2  # how long a runner that computes for a client is given to show a token


def look_at_models(server: Server, names: Names, wanted: list[str]) -> list[Facts]:
    """An entry for each runner. Another model's is only watched: hung, it can hold ours up."""
    found, traffic = [], Traffic(server, names.api)
    for runner in find_runners(server.pid) if wanted else ():
        served = [name for name in wanted if runner.weights in names.weights(name)]
        entry: Facts = {"names": served, "pid": runner.pid}
        if not served:
            entry["state"] = _watch(traffic, runner) or "idle"
        elif loaded := find_loaded(server.pid, names, served[0]):
            generates = "completion" in names.capabilities(served[0])
            state = _watch(traffic, runner)
            entry |= (
                {"state": state} if state else _ask_for_token(server, traffic, runner, generates)
            )
            entry |= where_it_runs(server, loaded)
        else:  # Ollama lists a model only once it is loaded.
            is_loading = _is_loading(runner, partial(names.running, served[0]))
            entry["state"] = "loading" if is_loading else "hung"
        found.append(entry)
    return found


def _is_loading(runner: RunnerProcess, is_listed: Callable[[], object]) -> bool:
    def progress() -> tuple[int, int]:
        return int(processes.cpu_seconds(runner.pid) * 10), processes.bytes_loaded(runner.pid) >> 20

    before, deadline = progress(), time.monotonic() + PATIENT_SECONDS
    while not processes.is_stopped(runner.pid) and time.monotonic() < deadline:
        time.sleep(0.2)
        if progress() != before or not processes.is_running(runner.pid) or is_listed():
            return True
    return False


def where_it_runs(server: Server, loaded: Loaded) -> Facts:
    running, runner = loaded
    return {"running": running, "log": load_of(server, runner), "holds_gpu": runner.holds_gpu}


def _watch(traffic: Traffic, runner: RunnerProcess) -> str | None:
    """None if it is idle. A client's tokens are proof enough, and ours would queue behind them."""
    began, has_computed = time.monotonic(), False
    while not processes.is_stopped(runner.pid):
        if not (requests := traffic.requests(runner)):
            return None
        if any(request.is_streaming for request in requests):
            return "answering"
        if has_computed and time.monotonic() - began > _BUSY_SECONDS:
            return "busy"  # with a long prompt, most likely
        if time.monotonic() - began > PATIENT_SECONDS:
            break
        has_computed |= traffic.is_computing(0.2, runner)
    return "hung"


def end_hung_runners(evidence: Facts) -> None:
    """Their requests will never end, and a drain would wait for them."""
    for found in evidence.get("loaded", ()):
        if found["state"] == "hung":
            with suppress(ProcessLookupError):
                os.kill(found["pid"], signal.SIGKILL)


def _ask_for_token(
    server: Server, traffic: Traffic, runner: RunnerProcess, generates: bool
) -> Facts:
    for seconds in (TOKEN_SECONDS, PATIENT_SECONDS):
        used, read = processes.cpu_seconds(runner.pid), processes.bytes_loaded(runner.pid)
        try:
            with server.network():
                _request_token(runner, generates, seconds)
        except ApiError as error:
            time.sleep(_EXIT_SECONDS)
            if not processes.is_running(runner.pid):  # It has just been unloaded.
                return {"state": "busy"}
            if not (isinstance(error, NoReplyError) and str(error).endswith("timed out")):
                return {"state": "failing", "error": without_credentials(str(error))}
        else:
            return {"state": "answering"}
        if processes.bytes_loaded(runner.pid) - read > _LOADING_BYTES:
            return {"state": "busy"}  # It is still reading its weights.
        if any(request.is_streaming for request in traffic.requests(runner)):
            return {"state": "answering"}  # A client came first.
        if processes.cpu_seconds(runner.pid) - used < 0.05:
            break
    return {"state": "hung"}


def _request_token(runner: RunnerProcess, generates: bool, seconds: float) -> None:
    """Straight from the runner. A request to Ollama would start the model's keep-alive again, and
    would reload one that a client has loaded with options of its own."""
    api = Api(f"127.0.0.1:{runner.port}")
    if generates:
        one = {"n_predict": 1} if runner.is_llama_server else {"options": {"num_predict": 1}}
        api.call("/completion", {"prompt": "1", **one}, seconds)
    elif runner.is_llama_server:
        api.call("/v1/embeddings", {"input": "1"}, seconds)
    else:
        api.call("/embedding", {"content": "1"}, seconds)


def last_loads(server: Server, names: Names, wanted: Iterable[str]) -> Facts:
    """With nothing loaded, the latest load may still show that the server has lost its GPU."""
    log = list(server.read_log(sync=False, last=RECENT_LINES))
    loads = {name: last_load_in(log, names.weights(name), of_all=True) for name in wanted}
    return {name: load for name, load in loads.items() if load}


def look_at_server(server: Server, api: Api, ours: Iterable[str]) -> tuple[Names | None, Facts]:
    """`ours` are the names that a plan has used."""
    evidence, names = server.evidence(api, timeout=PATIENT_SECONDS / 2), None
    plan = read_json(PRELOAD_PLAN)
    kept = {model["stored_serve_as"]: model for model in plan.get("models", ()) if model["preload"]}
    evidence["preloaded"] = list(kept)
    if evidence["version"]:
        try:
            names = Names(api)
            stored = [name for name in ours if name in names]
            evidence["loaded"] = look_at_models(server, names, stored)
            evidence["due_to_load"] = [n for n in kept if is_due(plan, kept[n], names, server)]
            evidence["unreadable"] = [name for name in stored if not names.versions(name)]
        except ApiError as error:
            evidence["api_error"] = without_credentials(str(error))
    return names, evidence
