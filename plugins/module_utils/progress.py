"""Saying how far a long step has come, and how long it has left."""

from __future__ import annotations

import hashlib
import math
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from .system import command_environment


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def last_percentage(output: str) -> float:
    """As a share, from curl's progress bar or from apt's status lines."""
    found = re.findall(r"([\d.]+)%|^(?:dl|pm)status:.*?:(\d+\.\d+):", output, re.MULTILINE)
    return float("".join(found[-1])) / 100 if found else 0


class Progress:
    def __init__(self) -> None:
        self._start_point = ("", 0.0, 0.0)  # the step, with its first time and share
        self._reported_at = 0.0
        self.lock_descriptors: tuple[int, ...] = ()

    def report(self, progress: str) -> None:
        """Only a detached job has someone to tell."""

    def advance(self, step: str, share: float, total_bytes: int = 0) -> None:
        """The time left goes by the speed since the first call, so that resuming is no speed."""
        now = time.monotonic()
        if step != self._start_point[0] or share < self._start_point[2]:
            self._start_point = (step, now, share)
        elif now - self._reported_at < 0.25:
            return
        self._reported_at = now
        began, first_share = self._start_point[1:]
        amount = f"{share:.0%} of {gigabytes(total_bytes)}" if total_bytes else f"{share:.0%}"
        if first_share < share < 1:
            left = (now - began) * (1 - share) / (share - first_share)
            self.report(f"{step}: {amount}, about {duration(left)} left")
        else:
            self.report(f"{step}: {f'{amount}, ' if share else ''}{duration(now - began)} so far")

    def chunks(self, step: str, file: IO[bytes], total_bytes: int) -> Iterator[bytes]:
        done = 0
        while chunk := file.read(4 << 20):
            yield chunk
            done += len(chunk)
            self.advance(step, done / total_bytes if total_bytes else 0, total_bytes)

    def sha256(self, step: str, file: IO[bytes]) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(step, file, os.fstat(file.fileno()).st_size):
            digest.update(chunk)
        return digest.hexdigest()

    def attempt(
        self,
        step: str,
        *argv: str | Path,
        env: dict[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
        share_in: Callable[[str], float] = last_percentage,
        timeout: float = math.inf,
        may_kill: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run a long command, reading its progress from its output."""
        deadline = time.monotonic() + timeout
        with tempfile.TemporaryFile(dir="/run") as output:  # /tmp may be full

            def said() -> str:
                text = os.pread(output.fileno(), output.tell(), 0).decode(errors="replace")
                return text.replace("\r", "\n")

            with subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=output,
                stderr=output,
                env=command_environment(env),
                start_new_session=True,
                # If we are killed, no rollback may start while this still writes.
                pass_fds=self.lock_descriptors if may_kill else (),
            ) as process:
                try:
                    while process.poll() is None and time.monotonic() < deadline:
                        self.advance(step, share_in(said()[-20_000:]))
                        time.sleep(0.05)
                finally:
                    if may_kill and process.poll() is None:
                        os.killpg(process.pid, signal.SIGKILL)
            lines = re.sub(r"(?m)^([-#=O\d.% ]*|(dl|pm)status:.*)\n", "", said())
            return subprocess.CompletedProcess(argv, process.returncode, lines)
