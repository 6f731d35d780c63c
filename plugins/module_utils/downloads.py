"""Unfinished downloads in the store.

Ollama fills `BLOB-partial`, and notes the progress of each part in `BLOB-partial-0`, `-1`, ...
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .store import Store
from .system import read_json

ABANDONED_SECONDS = 24 * 3600
_FILE_NAME = re.compile(r"sha256-([0-9a-f]{64})-partial(-\d+)?")


@dataclass(frozen=True)
class Download:
    data: Path
    files: list[Path]  # that exist: the data and its parts

    @property
    def downloaded_bytes(self) -> int:
        """The file is sparse, so count its blocks and not its length."""
        with suppress(FileNotFoundError):
            return self.data.stat().st_blocks * 512
        return 0

    @property
    def is_broken(self) -> bool:
        """With a part's note unreadable or missing, Ollama fails every later pull of the blob."""
        count = len(set(self.files) - {self.data})
        return not all(read_json(Path(f"{self.data}-{number}")) for number in range(count))

    @property
    def is_abandoned(self) -> bool:
        with suppress(FileNotFoundError):  # It has just finished.
            last_written = max(file.stat().st_mtime for file in self.files)
            return time.time() - last_written > ABANDONED_SECONDS
        return False

    def remove(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


def find_downloads(store: Store) -> dict[str, Download]:
    """By the digest that each will have."""
    found: dict[str, Download] = {}
    for file in store.root.glob("blobs/sha256-*-partial*"):
        if match := _FILE_NAME.fullmatch(file.name):
            digest = f"sha256:{match[1]}"
            empty = Download(Path(f"{store.blob(digest)}-partial"), [])
            found.setdefault(digest, empty).files.append(file)
    return found


@contextmanager
def sparing_downloads(store: Store) -> Iterator[None]:
    """A server that prunes as it starts leaves alone what was written in the last hour.

    The times are put back afterwards, so that a download can still be seen to be abandoned.
    """
    times = {}
    for download in find_downloads(store).values():
        for file in download.files:
            with suppress(OSError):
                status = file.stat()
                os.utime(file)
                times[file] = (status.st_atime_ns, status.st_mtime_ns)
    try:
        yield
    finally:
        for file, before in times.items():
            with suppress(FileNotFoundError):
                os.utime(file, ns=before)
