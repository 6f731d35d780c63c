"""What work on a planned model's two names has in common: its source tag and its served name."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from .api import ApiError
from .checkpoint import Checkpoint
from .jobs import Job
from .names import Names, full_name
from .provenance import UNKNOWN, keep_aside
from .second_server import second_server
from .server import current_server
from .store import Store
from .system import Facts, HostError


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

    def _create_owning(self, name: str, create: Callable[[Names], None]) -> None:
        """Ollama sets the times of a new name's files, which takes owning them, or CAP_FOWNER.

        The service owns nothing on a share with one fixed owner, nor a person's linked weights.
        """
        try:
            return create(self.names)
        except ApiError as error:
            if not str(error).startswith("chtimes "):
                raise
            refusal: HostError = error
        try:
            with second_server(current_server(), may_set_times=True) as names:
                # The service may have mounts of its own. Its failed try may have left the name.
                differing = names.all().items() ^ self.names.all().items()
                if all(other == full_name(name) for other, _digest in differing):
                    create(names)
                    # Newer servers list names from memory. This copies nothing, but has it read.
                    return self.names.copy(name, name)
        except HostError as error:
            refusal = error
        raise HostError(
            f"Could not create {name}: {refusal}. Ollama must own a model's files to make a name "
            "from them. Give them to the service's user, on the file server or in the mount's "
            "options, or set ollama_models_dir to another folder."
        ) from refusal
