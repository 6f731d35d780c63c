"""Load a model and watch it: for progress, which the API does not tell, and for a hang."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from . import hangs, processes
from .api import Api, ApiError
from .progress import Progress
from .runners import find_runners
from .server import Server
from .system import Facts

Result = TypeVar("Result")

_STALL_SECONDS = 30
_SIGNS_OF_A_HANG = ("timed out", "DeviceLost")


class NoTurnError(Exception):
    """Ollama will not start the load until its clients pause."""


def load(
    progress: Progress,
    api: Api,
    server: Server,
    model: Facts,
    keep_alive: float | str | None,
    turn_seconds: float = math.inf,
) -> None:
    """On a GPU, a load that does not end well stays on record unless it failed cleanly."""
    before, total = set(find_runners(server.pid)), sum(model.get("blobs", {}).values())
    if model["on_gpu"]:
        hangs.require_never_hung(model)
        hangs.note_load(model)
    loading = in_background(lambda: api.load(model, keep_alive, model["load_seconds"]))
    progress.report(step := f"loading {model['serve_as']}")
    furthest, hung = 0, []
    began = advanced_at = time.monotonic()
    try:
        while not wait([loading], timeout=1).done:
            runners = set(find_runners(server.pid)) - before
            done = max((processes.bytes_loaded(runner.pid) for runner in runners), default=0)
            if done > furthest or not runners:  # With no runner yet, it is waiting for its turn.
                furthest, advanced_at = done, time.monotonic()
            if not furthest and advanced_at - began > turn_seconds:
                raise NoTurnError
            progress.advance(step, min(done / total, 1) if total else 0, total)
            if _has_stalled(advanced_at) and model["on_gpu"] and (hung := hangs.hung_gpu_tasks()):
                raise ApiError("the GPU's driver hung")
        loading.result()
    except BaseException as error:  # A shutdown is how many a hang ends.
        is_suspect = _has_stalled(advanced_at) or any(s in str(error) for s in _SIGNS_OF_A_HANG)
        if model["on_gpu"] and (hung := hung or hangs.hung_gpu_tasks()):
            hangs.note_load(model, hung=hung[-1])
        elif not is_suspect:
            hangs.forget_load(model)
        raise
    hangs.forget_load(model)


def _has_stalled(advanced_at: float) -> bool:
    return time.monotonic() - advanced_at > _STALL_SECONDS


def in_background(request: Callable[[], Result]) -> Future[Result]:
    """Not in a pool, whose threads Python waits for as it exits."""
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(request())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future
