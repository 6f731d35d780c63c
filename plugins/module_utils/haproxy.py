"""Where each of our two HAProxy services lives on a host, and what shows it to be ours."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .layout import OUR_UNIT_MARK
from .stored import MEMBER_SHAPE, PROXY_RECEIPT_SHAPE, ROSTER_SHAPE, StoredFile
from .system import Facts, attempt, read_text

BINARY = Path("/usr/sbin/haproxy")
MAIN_FILE = "haproxy.cfg"
STATE_FILE = "state.txt"  # A run writes only the first. Then it is relay_state.py's.
_STORED = {"gateway": ("roster.json", ROSTER_SHAPE), "relay": ("member.json", MEMBER_SHAPE)}


@dataclass(frozen=True)
class ProxyService:
    role: str  # "gateway" or "relay"
    root: Path = Path("/")

    @property
    def name(self) -> str:
        return f"ollama-{self.role}"

    @property
    def unit(self) -> str:
        return f"{self.name}.service"

    @property
    def unit_file(self) -> Path:
        return self.root / "etc/systemd/system" / self.unit

    @property
    def config_dir(self) -> Path:
        return self.root / "etc" / self.name

    @property
    def run_dir(self) -> Path:
        return self.root / "run" / self.name

    @property
    def receipt(self) -> StoredFile:
        """The digest of each file that a run wrote, and the ports that HAProxy may hold."""
        return StoredFile(self.config_dir / ".ollama-deploy.json", PROXY_RECEIPT_SHAPE)

    @property
    def stored(self) -> StoredFile:
        name, shape = _STORED[self.role]
        return StoredFile(self.config_dir / name, shape)

    @property
    def has_our_unit(self) -> bool:
        return read_text(self.unit_file).startswith(OUR_UNIT_MARK)

    @property
    def is_installed(self) -> bool:
        """In part, at least."""
        return self.has_our_unit or self.receipt.path.exists()

    def obstacle(self, names: Iterable[str] = (MAIN_FILE,)) -> str | None:
        """Why it cannot be set up with files of these names."""
        if self.unit_file.resolve() == Path("/dev/null"):
            return (
                f"{self.unit} is masked, so the {self.role} cannot run. Run `systemctl unmask "
                f"{self.unit}`, and run again."
            )
        theirs = [self.unit_file, *(self.config_dir / name for name in names)]
        if not self.is_installed and (found := next(filter(Path.exists, theirs), None)):
            return (
                f"{found} exists, and no run wrote it. The {self.role} needs that path. Move the "
                "file aside, and run again."
            )
        return None

    def is_active(self) -> bool:
        return attempt("systemctl", "is-active", "--quiet", self.unit).returncode == 0

    def own_files(self) -> dict[str, str]:
        """By name, with the text that each has now."""
        paths = (self.config_dir / name for name in self.receipt.read().get("files", ()))
        return {path.name: read_text(path) for path in paths if path.exists()}

    def generation(self) -> str:
        return text_digest(json.dumps(self.own_files() | {STATE_FILE: ""}, sort_keys=True))


def installed_proxies(root: Path = Path("/")) -> list[str]:
    return [role for role in _STORED if ProxyService(role, root).is_installed]


def relay_facts() -> Facts:
    """For the survey."""
    relay = ProxyService("relay")
    member = relay.stored.read() if relay.is_installed else {}
    return {"relay_gateway": member.get("gateway"), "relay_obstacle": relay.obstacle()}


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
