"""Measure one model under other settings of its runner. The core chooses them, and judges.

Ollama starts a new runner for a request whose options differ, so no file or name changes.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import Any

from .api import ApiError
from .hangs import require_never_hung
from .jobs import Job
from .loading import NoTurnError
from .names import Names
from .probe import Prober
from .server import inspect_server
from .store import Store
from .system import Facts, HostError, without_credentials
from .timing import Stopwatch, drop_from_page_cache
from .traffic import Traffic
from .turns import ClientWatch, MarkedApi

QUIET_SECONDS = 3  # without a client's request, before a model is taken from them
_INFERENCE = r"/api/(?:generate|chat|embed)|/v1/"
_TRIES = 3  # for a reply that is long enough to time
_HOLD_SECONDS = 120  # between a trial's requests, if the server's keep-alive is shorter


class TrialApi(MarkedApi):
    """Gives every request the trial's options."""

    def __init__(self, url: str, keep_alive_seconds: float) -> None:
        super().__init__(url)
        self._keep_alive = _HOLD_SECONDS if 0 <= keep_alive_seconds < _HOLD_SECONDS else None
        self.options: Facts = {}
        self.deadline = float("inf")

    def stream(
        self, path: str, body: Facts | None = None, timeout: float = 30, *more: Any, **named: Any
    ) -> Iterator[Facts]:
        if body and re.match(_INFERENCE, path):
            body = body | {"options": body.get("options", {}) | self.options}
            if "keep_alive" not in body:  # A load is let end: one that is cut short looks hung.
                timeout = min(timeout, max(self.deadline - time.monotonic(), 0.1))
        return super().stream(path, body, timeout, *more, **named)

    def load(self, model: Facts, keep_alive: float | str | None, timeout: float = 30) -> None:
        super().load(model, self._keep_alive, timeout)


class Testbed:
    """For one process of the server."""

    def __init__(self, job: Job, plan: Facts) -> None:
        self._job, self._api = job, TrialApi(plan["url"], plan["keep_alive_seconds"])
        self._server, self._since = inspect_server(plan["route"]), time.time()
        self._watch = ClientWatch(Traffic(self._server, self._api), self._server, job)

    def require_quiet(self) -> None:
        self._job.report("tuning: watching for clients")
        self._since = time.time()
        time.sleep(QUIET_SECONDS)
        self.require_no_clients()

    def require_no_clients(self) -> None:
        """Since the last quiet spell."""
        if self._watch.had_clients(self._since):
            raise NoTurnError

    def measure(self, plan: Facts, trial: Facts) -> Facts:
        """Raises NoTurnError if a client's request came in between."""
        model, seconds = plan["models"][trial["model"]], trial["seconds_left"]
        self._job.report(f"tuning: {trial['title']}")
        self._api.options = trial["options"]
        self._api.deadline = float("inf") if seconds is None else time.monotonic() + seconds
        try:
            require_never_hung(model)
        except HostError as error:
            return {"error": str(error)}
        try:
            return self._measure(plan, model, trial)
        except ApiError as error:
            self.wait_for_requests()
            self.require_no_clients()
            return {"error": without_credentials(str(error))}

    def _measure(self, plan: Facts, model: Facts, trial: Facts) -> Facts:
        names = Names(self._api)
        alone = plan | {"models": [model]}
        prober = Prober(names, self._server, self._job, alone, self._watch.traffic)
        # Each trial has a load of its own, since much of the noise is between loads.
        prober.unload(model, before_each_try=self.require_no_clients)
        if trial["is_cold"]:
            drop_from_page_cache(Store(plan["store"]), names.files(model["stored_serve_as"]))
        [probe] = prober.probe_all()["models"]
        outcome = {"probe": probe}
        if "error" in probe:
            self.wait_for_requests()
        elif probe.get("was_left_to_clients"):
            raise NoTurnError
        else:
            self.require_no_clients()
            self._job.report(f"tuning: timing {trial['title']}")
            patience = model["questions"][0]["seconds"] + trial["prompt_tokens"]
            stopwatch = Stopwatch(self._api, model["serve_as"], patience)
            stopwatch.warm_up()
            for _ in range(_TRIES):
                outcome["timing"] = stopwatch.generate(
                    trial["prompt_tokens"], trial["reply_tokens"]
                )
                if outcome["timing"].get("eval_count", 0) >= trial["reply_tokens"] // 4:
                    break
        self.require_no_clients()
        return outcome

    def wait_for_requests(self) -> None:
        """A client's, or one of ours that timed out, whose batch the runner still finishes."""
        self._watch.await_pause(however_short=True)
