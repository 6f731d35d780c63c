"""Turns to leave a gateway, among the hosts of one run. Ansible gives each host a process."""

import fcntl
import hashlib
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path


class TurnLocks(ExitStack):
    """A lock for each gateway and served name, until it is closed or its process dies.

    A host takes all of its locks or none, and only while it runs. So none waits for one that waits.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self.is_held = folder, False

    def take(self, gateway: str, names: Iterable[str], seconds: float) -> bool:
        keys = sorted({f"{gateway}\n{name.lower()}" for name in names})
        deadline = time.monotonic() + seconds
        while not (self.is_held or self._try(keys)) and time.monotonic() < deadline:
            time.sleep(0.05)
        return self.is_held

    def _try(self, keys: list[str]) -> bool:
        with ExitStack() as files:
            for key in keys:
                path = self._folder / f"ollama-turn-{hashlib.sha256(key.encode()).hexdigest()}"
                try:
                    fcntl.flock(files.enter_context(path.open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return False
            self.push(files.pop_all())
        self.is_held = True
        return True
