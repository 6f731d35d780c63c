"""Our notes on a store. They are kept in it, so that a volume carries them to the next host."""

import os
import re

from .stored import StoredFile
from .system import Facts


class Ledger:
    """Names are full and in lower case. Only `blobs` and `listed` are sure to be in the file."""

    def __init__(self, file: StoredFile) -> None:
        self._file, saved = file, file.read()
        # By digest: the file's size and times when it was last found sound.
        self.blobs: Facts = saved.get("blobs", {})
        # The names that a plan used. No others are ever pruned or replaced.
        self.listed: set[str] = set(saved.get("listed", []))
        # By planned tag: its digest and files, for planning while no server can be asked.
        self.tags: dict[str, Facts] = saved.get("tags", {})
        # By served name: what we asked the server to create, and what it made of that.
        self.served: dict[str, Facts] = saved.get("served", {})
        # By name, anyone's: its digest, and the oldest release that has listed it so.
        self.seen: dict[str, Facts] = saved.get("seen", {})

    def note_names(self, digests: dict[str, str], release: str) -> None:
        """Take in a server's list. A name that only newer releases listed may still be stored."""
        self.seen = {
            name: entry
            for name, entry in self.seen.items()
            if _numbers(entry["release"]) > _numbers(release)
            or entry["digest"] == digests.get(name)
        }
        for name, digest in digests.items():
            earlier = self.seen.get(name, {}).get("release", release)
            self.seen[name] = {"digest": digest, "release": min(earlier, release, key=_numbers)}
        self.tags = {name: self.tags[name] for name in self.tags.keys() & self.seen.keys()}

    def forget_absent_names(self) -> None:
        """For the end of a run. Until then, an absent name may be one that needs repair."""
        self.listed &= self.seen.keys()
        self.served = {name: self.served[name] for name in self.served.keys() & self.listed}

    def save(self) -> None:
        content = {
            "blobs": self.blobs,
            "listed": sorted(self.listed),
            "tags": self.tags,
            "served": self.served,
            "seen": self.seen,
        }
        if self._file.write(content):
            path = self._file.path
            owner = path.with_name("blobs").stat()  # The folder itself may be a shared one.
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]
