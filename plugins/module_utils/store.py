"""The files in Ollama's store, by digest, and which of them are known to be sound.

How Ollama keeps its names there is its own affair, and differs between releases. See `names.py`.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from .ledger import Ledger
from .progress import Progress
from .stored import LEDGER_SHAPE, StoredFile
from .system import Facts, file_stamp, run

BLOB_NAME = re.compile(r"sha256-[0-9a-f]{64}")
SMALL_BLOB_BYTES = 1 << 20  # templates, parameters and the like, as against weights


def mount_point_of(path: Path) -> str:
    """Path.is_mount compares devices, so it misses bind mounts and mistakes btrfs subvolumes."""
    found = json.loads(run("findmnt", "--json", "--output=TARGET", "--target", path))
    return str(found["filesystems"][0]["target"])


class Store:
    def __init__(self, path: str) -> None:
        self.root = Path(path)
        self.ledger_file = StoredFile(self.root / ".ollama-deploy.json", LEDGER_SHAPE)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.ledger_file)

    def blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest.replace(":", "-")

    def sizes(self) -> dict[str, int]:
        """Of every finished blob, by digest."""
        names = (path.name for path in self.root.glob("blobs/sha256-*"))
        digests = (name.replace("-", ":") for name in names if BLOB_NAME.fullmatch(name))
        return {digest: stamp[0] for digest in digests if (stamp := self.stamp(digest))}

    def small_blobs(self) -> list[str]:
        return [digest for digest, size in self.sizes().items() if size < SMALL_BLOB_BYTES]

    def small_blobs_of(self, served: str, digests: list[str]) -> set[str]:
        """The API does not name these. Unless we saw them made, take all that we ever hashed."""
        made = self.ledger.served.get(served, {})
        if made.get("digest") in digests:
            return set(made["blobs"])
        return self.ledger.blobs.keys() & self.small_blobs()

    def missing_bytes(self, blobs: dict[str, int]) -> int:
        return sum(size for digest, size in blobs.items() if not self.stamp(digest))

    def has_all(self, digests: Iterable[str]) -> bool:
        return all(map(self.stamp, digests))

    def stamp(self, digest: str) -> list[int] | None:
        return file_stamp(self.blob(digest))

    def is_trusted(self, digest: str) -> bool:
        return (stamp := self.stamp(digest)) is not None and self.ledger.blobs.get(digest) == stamp

    def trust(self, digest: str) -> None:
        self.ledger.blobs[digest] = self.stamp(digest)

    @contextmanager
    def keeping_trust(self) -> Iterator[None]:
        """For a step that changes the blobs' times or owner, which is no reason to hash them."""
        trusted = list(filter(self.is_trusted, self.ledger.blobs))
        try:
            yield
        finally:
            for digest in trusted:
                self.trust(digest)

    def is_sound(self, digest: str, progress: Progress) -> bool:
        """Hashes only a blob that has changed since it was last found sound."""
        if self.is_trusted(digest):
            return True
        if not self.stamp(digest):
            return False
        with self.blob(digest).open("rb") as file:
            if digest[7:] != progress.sha256(f"checking the stored file {digest[7:19]}", file):
                return False
        self.trust(digest)
        return True

    def save_ledger(self) -> None:
        self.ledger.blobs = {d: stamp for d, stamp in self.ledger.blobs.items() if self.stamp(d)}
        self.ledger.save()

    def filesystem(self) -> Facts:
        """Of the nearest folder that exists, since the store may not yet."""
        real = self.root.resolve()
        existing = next(path for path in (real, *real.parents) if path.exists())
        usage = os.statvfs(existing)
        return {
            "mount_point": mount_point_of(existing),
            "size_bytes": usage.f_blocks * usage.f_frsize,
            "free_bytes": usage.f_bavail * usage.f_frsize,
        }
