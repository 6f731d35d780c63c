"""Talk to a running HAProxy: its master, the worker that serves, and those that still finish."""

from __future__ import annotations

import csv
import re
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .processes import is_running
from .system import Facts, HostError

ANSWER_SECONDS = 5
RELOAD_SECONDS = 60
ROWS_PER_COMMAND = 20  # A command must fit in one buffer, of 16 KB by default.


@dataclass(frozen=True)
class Workers:
    run_dir: Path

    def serving(self) -> int | None:
        """The worker that takes new connections."""
        found = re.search(r"^Pid: (\d+)", self._ask("admin", "show info"), re.MULTILINE)
        return int(found[1]) if found else None

    def pids(self) -> list[int]:
        return self._processes()[1]

    def are_busy(self) -> bool:
        """With a client's request. A connection that is only kept alive has none."""
        return any("proto=tcp" in self._tell(pid, "show sess") for pid in self.pids())

    def servers(self) -> Facts:
        """By backend. Requests that wait for any of its servers are in the backend's own queue."""
        backends: Facts = {}
        for row in csv.DictReader(self._ask("admin", "show stat -1 6 -1").splitlines()):
            backend = backends.setdefault(row["# pxname"], {"servers": {}})
            load = {"sessions": int(row["scur"] or 0), "queue": int(row["qcur"] or 0)}
            if row["svname"] == "BACKEND":
                backend.update(load)
            else:
                backend["servers"][row["svname"]] = {"status": row["status"], **load}
        return backends

    def reload(self, signal_master: Callable[[], object]) -> bool:
        """Whether a new worker came to serve. Before 2.7, HAProxy itself does not say."""
        reloads, old = self._processes()
        signal_master()
        deadline = time.monotonic() + RELOAD_SECONDS
        while time.monotonic() < deadline:
            count, pids = self._processes()
            if count not in (None, reloads):  # The master is silent while it reads the files.
                if not (new := set(pids).difference(old)):
                    return False
                is_listening = ("Stopping: 0" in self._tell(pid, "show info") for pid in old)
                if self.serving() in new and not any(is_listening):
                    return True
            time.sleep(0.02)
        return False

    def maps(self, pid: int) -> dict[str, str]:
        """By file name, what it calls each. One that is silent may still serve, so that fails."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while not (listed := self._tell(pid, "show map")).startswith("# id") and is_running(pid):
            if time.monotonic() > deadline:
                raise _keeps_old_keys(pid, "does not answer")
            time.sleep(0.02)
        return {Path(path).name: path for path in re.findall(r"(?m)^-?\d+ \((.*?)\) ", listed)}

    def outdated(self, maps: dict[str, str]) -> Iterator[tuple[int, str, str]]:
        """Each worker's copy of a map that differs from its text, as `replace_map` takes it."""
        for pid in filter(None, {self.serving(), *self.pids()}) if maps else ():
            for name, path in self.maps(pid).items():
                if name in maps and self._rows(pid, path) != _rows_of(maps[name]):
                    yield pid, path, maps[name]

    def replace_map(self, pid: int, path: str, text: str) -> None:
        """A request sees all the old rows or all the new."""
        rows = _rows_of(text)
        if version := re.search(r"created: (\d+)", self._tell(pid, f"prepare map {path}")):
            target = f"map @{version[1]} {path}"
            for start in range(0, len(rows), ROWS_PER_COMMAND):
                self._tell(
                    pid, "\n".join([f"add {target} <<", *rows[start:][:ROWS_PER_COMMAND], ""])
                )
            if self._rows(pid, f"@{version[1]} {path}") == rows:
                self._tell(pid, f"commit {target}")
        if self._rows(pid, path) != rows and self.maps(pid):
            raise _keeps_old_keys(pid, f"did not take the new {path}")

    def _rows(self, pid: int, which: str) -> list[str]:
        return re.findall(r"^0x\w+ (.*)", self._tell(pid, f"show map {which}"), re.MULTILINE)

    def _processes(self) -> tuple[int | None, list[int]]:
        """How often the master has been reloaded, and its workers."""
        table = self._ask("master", "show proc")
        # 2.4 has another number before the count, and later releases a note after it.
        master = re.search(r"^\d+ +master +(?:\d+ +)?(\d+) ", table, re.MULTILINE)
        pids = re.findall(r"^(\d+) +worker ", table, re.MULTILINE)
        return int(master[1]) if master else None, list(map(int, pids))

    def _tell(self, pid: int, command: str) -> str:
        return self._ask("master", f"@!{pid} {command}")

    def _ask(self, name: str, command: str) -> str:
        """Empty if nothing answers."""
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(ANSWER_SECONDS)
                connection.connect(str(self.run_dir / f"{name}.sock"))
                connection.sendall(f"{command}\n".encode())
                connection.shutdown(socket.SHUT_WR)
                with connection.makefile(encoding="utf-8", errors="replace") as reply:
                    return reply.read()
        except OSError:
            return ""


def _keeps_old_keys(pid: int, cause: str) -> HostError:
    return HostError(
        f"HAProxy's worker {pid} {cause}, so a removed key may still work there. Run again. If it "
        "recurs, run `systemctl restart ollama-gateway`, which cuts the requests in progress."
    )


def _rows_of(text: str) -> list[str]:
    rows = (line.strip().split(None, 1) for line in text.splitlines())
    return [" ".join(row) for row in rows if row and not row[0].startswith("#")]
