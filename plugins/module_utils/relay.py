"""Take the host out of its gateway's way for a change, and bring it back.

On a host with no relay, all of this does nothing.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from .drain import drained
from .jobs import Job
from .relay_state import HOLDING, LEAVING, SERVING, UNVERIFIED, RelayState
from .server import START_SECONDS, Server, current_server
from .system import Facts

NOTICE_SECONDS = 1.5  # three of the gateway's checks
LEASE_SECONDS = 30  # for which a hold outlasts the last sign of the process that wants it
LEAVE_SECONDS = 600  # by when a host that was to reboot or be uninstalled has not been
_FIND_SECONDS = 2  # for the relay's own check to find a server that answers


class Relay:
    """One job's dealings with the relay. Whatever the job leaves undone, a hold ends with it."""

    def __init__(self, job: Job, drain_seconds: float, state: RelayState | None = None) -> None:
        self._job, self._drain_seconds, self.state = job, drain_seconds, state or RelayState()
        self._is_used = self.state.is_installed and not job.check_mode
        self.was_serving = not self.state.is_out
        self._is_out = self._has_turn = False
        self._lease: _Lease | None = None

    def __enter__(self) -> Relay:
        return self

    def __exit__(self, *_failure: object) -> None:
        if self._is_out:
            self._let_pass(UNVERIFIED)

    def forgo_turn(self) -> None:
        """For a rollback, which can wait for nobody."""
        self._has_turn = True

    def step_aside(self) -> bool:
        """The gateway then sends only what no other host can serve. False if there is none."""
        if self._is_used and not self._is_out:
            self._take_turn()
            self._job.report("stepping out of the gateway")
            self._is_out = True
            self.state.set(UNVERIFIED)
            time.sleep(NOTICE_SECONDS)
        return self._is_used

    def hold(self) -> None:
        """New requests wait in the relay, until the host steps in or the hold lapses."""
        if self.step_aside() and not self._lease:
            self._lease = _Lease(self.state, HOLDING)

    @contextmanager
    def drained(self, server: Server) -> Iterator[None]:
        """Stop or restart the server inside the block."""
        self.hold()
        with drained(self._job, server, self._drain_seconds):
            yield

    def clear_the_way(self) -> None:
        """Before what breaks the server without stopping it, such as replacing its runner."""
        if self._is_used:
            with self.drained(current_server()):
                pass

    def let_hold_lapse(self) -> None:
        """Before what may take long: requests wait only for the rest of the lease."""
        if self._lease:
            self._lease.end()
            self._lease = None
            self._follow_ollama()

    @contextmanager
    def holding_briefly(self) -> Iterator[None]:
        """For what is most often quick, but may be a long download."""
        was_holding, began = self._lease is not None, time.monotonic()
        self.let_hold_lapse()
        yield
        if was_holding and time.monotonic() - began < LEASE_SECONDS / 2:
            self.hold()

    def step_in(self) -> None:
        if self._is_out:
            self._let_pass(SERVING)
            time.sleep(NOTICE_SECONDS)  # The next host must not leave before the gateway knows.
        elif self._is_used and not self.was_serving:
            self._job.actions.append("return the host to the gateway")
            self._let_pass(SERVING)
        self._is_out, self.was_serving = False, True

    def await_return(self) -> None:
        """After a restart that is not ours. The next host's turn must not begin before then."""
        deadline = time.monotonic() + START_SECONDS
        while self._is_used and time.monotonic() < deadline:
            if self.state.reaches_ollama():
                time.sleep(NOTICE_SECONDS)
                return
            self._job.advance("waiting for Ollama and its relay to start", 0)
            time.sleep(0.2)

    def leave(self) -> None:
        """Nothing is held, since the relay is about to stop too. It will start as unverified."""
        if self._is_used:
            self.clear_the_way()
            self.let_hold_lapse()
            self.state.set(LEAVING, LEAVE_SECONDS, at_start=UNVERIFIED)
            self._is_out = False

    def _take_turn(self) -> None:
        """Hosts that share a name step out one at a time. The controller keeps the order."""
        while not self._has_turn:
            question = {"kind": "turn", "names": self.state.served_names()}
            self._has_turn = not self._job.ask(question)["wait"]

    def _let_pass(self, state: str) -> None:
        self._follow_ollama()
        self.let_hold_lapse()
        self.state.set(state)

    def _follow_ollama(self) -> None:
        """A run may have moved it to another port. Until it is found, the host would look dead."""
        if self.state.is_running() and (url := current_server().url()):
            where, deadline = urlsplit(url), time.monotonic() + _FIND_SECONDS
            self.state.pass_to(str(where.hostname), where.port or 80)
            while not self.state.reaches_ollama() and time.monotonic() < deadline:
                time.sleep(0.02)


class _Lease:
    """Keeps a state in force for as long as this process lives."""

    def __init__(self, relay: RelayState, state: str) -> None:
        relay.set(state, LEASE_SECONDS)
        self._is_over = threading.Event()
        self._renewer = threading.Thread(target=self._renew, args=(relay, state), daemon=True)
        self._renewer.start()

    def end(self) -> None:
        self._is_over.set()
        self._renewer.join()

    def _renew(self, relay: RelayState, state: str) -> None:
        while not self._is_over.wait(LEASE_SECONDS / 10):
            relay.set(state, LEASE_SECONDS)


@contextmanager
def away_for_restart(job: Job, drain_seconds: float) -> Iterator[None]:
    """For a restart outside a transaction. The host is unverified until the next one."""
    with Relay(job, drain_seconds) as relay:
        was_running = relay.state.reaches_ollama()
        relay.clear_the_way()
        yield
        if was_running:
            relay.await_return()


def before_reboot(job: Job, drain_seconds: float) -> Facts:
    """Like every step, it begins only when no other run is using the host."""
    with Relay(job, drain_seconds) as relay:
        was_serving_clients = relay.step_aside() and relay.state.reaches_ollama()
        relay.leave()
    return {"was_serving_clients": was_serving_clients}


def await_return(job: Job) -> None:
    Relay(job, drain_seconds=0).await_return()


def step_out_for_good(job: Job, drain_seconds: float) -> None:
    """Before an uninstall. It waits for the requests in progress, but not for a turn."""
    with Relay(job, drain_seconds) as relay:
        relay.forgo_turn()
        relay.leave()
