"""What registries have said, kept on disk and shared between processes.

An entry is a checksum line and then the content, so that damage reads as absence.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ollama_deploy.errors import DeployError

_FORMAT = "v1"  # change it when the content of an entry changes meaning


def get(kind: str, key: str) -> bytes | None:
    try:
        checksum, _, content = _path(kind, key).read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == _checksum(content) else None


def get_or_fetch(kind: str, key: str, fetch: Callable[[], bytes]) -> bytes:
    """Of several threads or processes that want one entry, only the first fetches it."""
    return get(kind, key) or update(kind, key, lambda held: fetch() if held is None else held)


def update(kind: str, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
    """Replace an entry with `change` of it, as one step for every reader and writer."""
    path = _path(kind, key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = get(kind, key)
            if (after := change(before)) != before:
                draft = path.with_suffix(".new")
                draft.write_bytes(_checksum(after) + b"\n" + after)
                draft.replace(path)
    except OSError as error:
        raise DeployError(
            f"The cache in {path.parents[1]} cannot be written: {error.strerror}. "
            "Fix that, or set XDG_CACHE_HOME to a writable directory."
        ) from error
    return after


def is_empty() -> bool:
    return not os.path.isdir(_folder())


def _folder() -> Path:
    return platformdirs.user_cache_path("ollama-deploy") / _FORMAT


def _path(kind: str, key: str) -> Path:
    name = hashlib.sha256(key.encode()).hexdigest()
    return _folder() / kind / name


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
