"""What this host's relay is set to. It is kept in a file that HAProxy reads at each start.

| State      | Its health  | New requests |
|------------|-------------|--------------|
| serving    | 200         | pass         |
| unverified | 404         | pass         |
| holding    | 404         | wait         |
| leaving    | 503         | pass         |

The file maps a range of times to a state, and outside it the host is unverified. So a state that is
set for a while ends by itself, whatever becomes of the process that set it.
"""

from __future__ import annotations

import re
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .system import read_json, read_text, write_file

SERVING, UNVERIFIED, HOLDING, LEAVING = "serving", "unverified", "holding", "leaving"


@dataclass(frozen=True)
class RelayState:
    config_dir: Path = Path("/etc/ollama-relay")
    run_dir: Path = Path("/run/ollama-relay")

    @property
    def file(self) -> Path:
        return self.config_dir / "state.txt"

    @property
    def is_installed(self) -> bool:
        return (self.config_dir / "haproxy.cfg").exists()

    @property
    def is_out(self) -> bool:
        return self.is_installed and read_text(self.file).split() != ["0:", SERVING]

    def served_names(self) -> list[str]:
        member = read_json(self.config_dir / "member.json")
        return [model["name"] for model in member.get("models", ())]

    def set(self, state: str, seconds: int | None = None, *, at_start: str | None = None) -> None:
        """For that long, or else for good. `at_start` is for a relay that starts later."""
        entry = f"0:{int(time.time()) + seconds if seconds else ''} {state}"
        with suppress(OSError):  # A full disk must not stop a rollback.
            write_file(self.file, f"0: {at_start}\n" if at_start else f"{entry}\n", 0o600)
        if version := self._tell(f"prepare map {self.file}").partition("created: ")[2].strip():
            self._tell(f"add map @{version} {self.file} {entry}; commit map @{version} {self.file}")

    def pass_to(self, address: str, port: int) -> None:
        """Until the relay next starts, by when a run has written that into its files."""
        self._tell(f"set server ollama/ollama addr {address} port {port}")

    def is_running(self) -> bool:
        return bool(self._tell("show info"))

    def reaches_ollama(self) -> bool:
        """By a check that has passed: before its first, HAProxy takes a server to be up."""
        return bool(
            re.search(r"^ollama,ollama,.*,UP,.*L7OK", self._tell("show stat"), re.MULTILINE)
        )

    def _tell(self, commands: str) -> str:
        """A relay that is not running has nothing to be told, and must not stop a repair."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as link:
            link.settimeout(5)
            link.connect(str(self.run_dir / "admin.sock"))
            link.sendall(f"{commands}\n".encode())
            with link.makefile() as reply:
                return reply.read()
        return ""
