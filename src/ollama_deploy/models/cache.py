"""What registries have said, kept on disk and shared between processes."""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from ollama_deploy.errors import DeployError

_FORMAT = "v1"  # change it when the content of an entry changes meaning


class Cache:
    """Entries are a checksum line and then the content, so that damage reads as absence."""

    def __init__(self) -> None:
        self._root = Path(platformdirs.user_cache_dir("ollama-deploy")) / _FORMAT

    def get(self, kind: str, key: str) -> bytes | None:
        try:
            checksum, _, content = self._path(kind, key).read_bytes().partition(b"\n")
        except OSError:
            return None
        return content if checksum == _checksum(content) else None

    def get_or_fetch(self, kind: str, key: str, fetch: Callable[[], bytes]) -> bytes:
        """Of several threads or processes that want one entry, only the first fetches it."""
        content = self.get(kind, key)
        if content is not None:
            return content
        return self.update(kind, key, lambda held: fetch() if held is None else held)

    def update(self, kind: str, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """Replace an entry with `change` of it, as one step for every reader and writer."""
        path = self._path(kind, key)
        with self._locked(path):
            before = self.get(kind, key)
            after = change(before)
            if after != before:
                draft = path.with_suffix(".new")
                draft.write_bytes(_checksum(after) + b"\n" + after)
                os.replace(draft, path)
        return after

    def _path(self, kind: str, key: str) -> Path:
        return self._root / kind / hashlib.sha256(key.encode()).hexdigest()

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise DeployError(
                f"The cache in {self._root} cannot be written: {error.strerror}. "
                "Fix that, or set XDG_CACHE_HOME to a writable directory."
            ) from error


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
