"""Run a module's work detached from the SSH session, under the host's lock.

The module forks a worker, watches it for a few seconds, and returns its result, its progress or a
question of its own. The action plugin calls again with the same token until there is a result. So a
dropped connection interrupts nothing, and the kernel frees the lock if the worker dies.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .layout import GENERATION, HOST_LOCK, RUN_DIR
from .progress import Progress, duration
from .system import (
    BECOME_ROOT,
    Facts,
    HostError,
    explain,
    read_json,
    without_credentials,
    write_file,
)

WATCH_SECONDS = 10
SILENT_SECONDS = 3 * WATCH_SECONDS  # after which a run counts as dead, if another is waiting
ANSWER_SECONDS = 300  # after which it counts as dead anyway, if the work cannot go on without it
JOB_OPTIONS: Facts = {"job": {"type": "str"}, "answer": {"type": "json", "no_log": True}}
STEP_OPTIONS = JOB_OPTIONS | {
    "step": {"type": "str", "required": True},
    # As one text, so that no_log hides the secrets in it without masking every other value too.
    "options": {"type": "json", "no_log": True},
}


class Job(Progress):
    """What a piece of work is given. Check mode uses this class itself, with no lock or worker."""

    def __init__(self, *, check_mode: bool) -> None:
        super().__init__()
        self.check_mode = check_mode
        self.actions: list[str] = []
        self.notes: list[str] = []
        self.diffs: list[Facts] = []

    def will(self, action: str) -> bool:
        """Announce a change. Returns whether to make it, which check mode does not."""
        self.actions.append(action)
        self.report(action)
        return not self.check_mode

    def ask(self, question: Facts, patience: float = ANSWER_SECONDS) -> Facts:
        """Wait for the controller's answer, and raise it if it is a refusal."""
        raise NotImplementedError("check mode has no worker to do the waiting")

    def outcome(self, work: Callable[[Job], Facts | None]) -> Facts:
        try:
            result = work(self) or {}
        except Exception as error:  # A detached worker has no other way to tell of it.
            return {"failed": True, "msg": explain(error)}
        found = {"actions": self.actions, "notes": self.notes, "diff": self.diffs}
        return {"changed": bool(self.actions), **found, **result}


def start_generation() -> None:
    write_file(GENERATION, str(uuid.uuid4()))


@contextmanager
def new_generation() -> Iterator[None]:
    """Outdates every survey that was taken before the block, or during it."""
    start_generation()
    try:
        yield
    finally:
        start_generation()


def run_as_job(
    module: Any, work: Callable[[Job], Facts | None], *, only_reads: bool = False
) -> None:
    if module.check_mode or only_reads:
        result = Job(check_mode=True).outcome(work)
    elif os.geteuid() != 0:
        result = {"failed": True, "msg": f"This task needs root. {BECOME_ROOT}, and run again."}
    else:
        job = DetachedJob(RUN_DIR, uuid.UUID(module.params["job"]))
        result = job.follow(work, json.loads(module.params["answer"] or "null"))
    (module.fail_json if result.pop("failed", False) else module.exit_json)(**result)


class DetachedJob(Job):
    def __init__(self, folder: Path, token: uuid.UUID) -> None:
        super().__init__(check_mode=False)
        folder.mkdir(mode=0o700, exist_ok=True)
        self._lock, self._wanted = folder / HOST_LOCK.name, folder / "wanted"
        self._taken_over = folder / "taken-over"  # left by a dead run, for the one that waited
        self._heartbeat = folder / f"{token}.alive"  # locked by the worker, touched by its watcher
        self._status, self._answer = folder / f"{token}.json", folder / f"{token}.answer"
        self._questions, self._is_ending = 0, False

    def follow(self, work: Callable[[Job], Facts | None], answer: Facts | None) -> Facts:
        """Start the work unless an earlier call has, pass on any answer, and watch for a while."""
        if answer:
            write_file(self._answer, json.dumps(answer))
        if not self._heartbeat.exists():
            self._answer.unlink(missing_ok=True)  # It was for a worker that a reboot ended.
            self._start(work)
        self._heartbeat.touch()
        deadline = time.monotonic() + WATCH_SECONDS
        with self._heartbeat.open() as alive:
            while not _try_lock(alive):
                status = read_json(self._status)
                if status.get("number", 0) > read_json(self._answer).get("number", 0):
                    return status
                if time.monotonic() > deadline:
                    return {"progress": self._last_report(status)}
                time.sleep(0.02)
        killed = (
            "The run's process on the host was killed. Run again. If it recurs, look for the OOM "
            "killer in `journalctl -k`."
        )
        result = read_json(self._status).get("result")
        for file in (self._status, self._answer, self._heartbeat):
            file.unlink(missing_ok=True)
        return result or {"failed": True, "killed": True, "msg": killed}

    def report(self, progress: str) -> None:
        self._yield_if_dead()
        write_file(self._status, json.dumps({"progress": without_credentials(progress)}))

    def ask(self, question: Facts, patience: float = ANSWER_SECONDS) -> Facts:
        self._questions += 1
        write_file(self._status, json.dumps({"question": question, "number": self._questions}))
        while (answer := read_json(self._answer)).get("number") != self._questions:
            self._yield_if_dead()
            if _age_seconds(self._heartbeat) > patience:
                raise HostError("The host lost touch with this run. Run again.")
            time.sleep(0.02)
        if answer.get("refusal"):
            raise HostError(answer["refusal"])
        return answer

    def _yield_if_dead(self) -> None:
        """Only once, since the work goes on reporting as it rolls back."""
        is_dead = _age_seconds(self._heartbeat) > SILENT_SECONDS
        if is_dead and _age_seconds(self._wanted) < 2 and not self._is_ending:
            self._is_ending = True
            self._taken_over.touch()
            raise HostError(
                f"The host heard nothing from this run for {SILENT_SECONDS} s, so it let another "
                "run take over. Run again when that one has ended."
            )

    def _last_report(self, status: Facts) -> str:
        age = _age_seconds(self._status)
        since = f" (for {duration(age)} now)" if 3 < age < float("inf") else ""
        return f"{status.get('progress', 'working')}{since}"

    def _start(self, work: Callable[[Job], Facts | None]) -> None:
        with self._heartbeat.open("w") as alive:
            fcntl.flock(alive, fcntl.LOCK_EX)  # before the fork, so that the worker inherits it
            if os.fork() != 0:
                return
            try:
                _detach()
                with self._lock.open("w") as lock:
                    result = self.outcome(lambda _job: self._in_turn(lock, work))
                write_file(self._status, json.dumps({"result": result}))
            finally:
                os._exit(0)

    def _in_turn(self, lock: IO[str], work: Callable[[Job], Facts | None]) -> Facts | None:
        while not _try_lock(lock):
            if _age_seconds(self._heartbeat) > SILENT_SECONDS:
                raise HostError("The host lost touch with this run as it waited. Run again.")
            self.report("waiting for another run on this host to end")
            self._wanted.touch()
            time.sleep(0.5)
        if self._taken_over.exists():
            self._taken_over.unlink()
            self.notes.append(
                "An earlier run did not finish. What it had not kept was rolled back."
            )
        self.lock_descriptors = (lock.fileno(),)
        return work(self)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _age_seconds(path: Path) -> float:
    return time.time() - path.stat().st_mtime if path.exists() else float("inf")


def _detach() -> None:
    os.setsid()
    os.chdir("/")
    os.umask(0o022)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
