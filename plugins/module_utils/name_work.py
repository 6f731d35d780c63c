"""What work on a planned model's two names has in common: its source tag and its served name."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from .api import ApiError
from .checkpoint import Checkpoint
from .jobs import Job
from .names import Names
from .provenance import UNKNOWN, keep_aside
from .store import Store
from .system import Facts


@dataclass
class NameWork:
    model: Facts
    options: Facts
    job: Job
    checkpoint: Checkpoint
    store: Store
    names: Names

    def __post_init__(self) -> None:
        self.tag, self.served = self.model["stored_tag"], self.model["stored_serve_as"]

    def _keep_if_unknown(self, name: str, origin: str) -> None:
        if origin == UNKNOWN and name in self.names:
            keep_aside(self.job, self.names, self.store.ledger, name)

    def _damaged(self, digests: Iterable[str]) -> list[str]:
        return [digest for digest in digests if not self.store.is_sound(digest, self.job)]

    def _remove_damaged(self, digests: Iterable[str]) -> bool:
        """Ollama writes only the blobs that are absent, so a bad one has to go first."""
        damaged = self._damaged(digests)
        with self.store.writing():
            for digest in damaged:
                self.store.blob(digest).unlink(missing_ok=True)
        return bool(damaged)

    def _make_way_for(self, name: str) -> None:
        """A runner is addressed by name, so once the name moves on it cannot be unloaded."""
        self.checkpoint.before_replacing(self.names, [name])
        for running in self.names.running(name):
            with suppress(ApiError):  # It refuses a model whose files are damaged.
                self.names.unload(running)
