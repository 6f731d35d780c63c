"""The files in Ollama's store: its blobs, which of them are sound, and unfinished downloads.

How Ollama keeps its names there is its own affair, and differs between releases. See `names.py`.
"""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .names import Names
from .progress import Progress
from .shown_models import show_model
from .stored import LEDGER_SHAPE, StoredFile
from .system import Facts, file_stamp, read_json, run

BLOB_NAME = re.compile(r"sha256-[0-9a-f]{64}")
SMALL_BLOB_BYTES = 1 << 20  # templates, parameters and the like, as against weights
ABANDONED_SECONDS = 24 * 3600
DOWNLOAD_NAME = re.compile(r"sha256-([0-9a-f]{64})-partial(-\d+)?")


class Ledger:
    """Our notes on a store. They are kept in it, so that a volume carries them to the next host.

    Names are full and in lower case. Each attribute is a key of the file, which is sure to have
    only `blobs` and `listed`.
    """

    def __init__(self, saved: Facts) -> None:
        # By digest: the file's size and times when it was last found sound.
        self.blobs: Facts = saved.get("blobs", {})
        # The names that a plan used. Whose model each holds is for its record to show.
        self.listed: set[str] = set(saved.get("listed", []))
        # By planned tag: its digest and files, for planning while no server can be asked.
        self.tags: dict[str, Facts] = saved.get("tags", {})
        # By served name: what we asked the server to create, and what it made of that.
        self.served: dict[str, Facts] = saved.get("served", {})
        # By name, anyone's: its digest, and the oldest release that has listed it so.
        self.seen: dict[str, Facts] = saved.get("seen", {})
        # By the tag of a `stored` or `file` model in use: what a server last showed of it.
        self.shown: dict[str, Facts] = saved.get("shown", {})
        # Its filesystem would not change an owner when last asked, which check mode cannot try.
        self.refuses_chown: bool = saved.get("refuses_chown", False)

    def record_of(self, name: str) -> Facts:
        return self.served.get(name) or self.tags.get(name, {})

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


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", release)[:3]]


def mount_point_of(path: Path) -> str:
    """Path.is_mount compares devices, so it misses bind mounts and mistakes btrfs subvolumes."""
    found = json.loads(run("findmnt", "--json", "--output=TARGET", "--target", path))
    return str(found["filesystems"][0]["target"])


def try_chown(path: Path, uid: int, gid: int) -> bool:
    """A share may refuse, or agree and change nothing."""
    with suppress(OSError):
        os.chown(path, uid, gid, follow_symlinks=False)
        return path.lstat().st_uid == uid
    return False


class Store:
    def __init__(self, path: str) -> None:
        self.root = Path(path)
        self.ledger_file = StoredFile(self.root / ".ollama-deploy.json", LEDGER_SHAPE)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.ledger_file.read())

    def blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest.replace(":", "-")

    def upload(self, digest: str) -> Path:
        """Where a file from the controller grows, until its digest has been checked."""
        return Path(f"{self.blob(digest)}-upload")

    def uploads(self) -> list[Path]:
        found = self.root.glob("blobs/sha256-*-upload")
        return [path for path in found if BLOB_NAME.fullmatch(path.name.removesuffix("-upload"))]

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
        if made.get("digest") in digests and made["blobs"]:
            return set(made["blobs"])
        return self.ledger.blobs.keys() & self.small_blobs()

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

    def note(self, names: Names) -> None:
        """Take a server's names into the ledger, in memory only."""
        for name in list(self.ledger.listed):
            self.ledger.listed |= names.converted_copies(name)
        self.ledger.note_names(names.lasting(), names.release)

    def settle(self, names: Names) -> None:
        """For the end of a run. Until then, an absent name may be one that needs repair."""
        self.note(names)
        ledger = self.ledger
        ledger.listed &= ledger.seen.keys()
        ledger.served = {name: ledger.served[name] for name in ledger.served.keys() & ledger.listed}
        self.remember_shown(names)
        self.save_ledger()

    def show(self, names: Names, name: str) -> Facts:
        return show_model(names, name, self.ledger.tags.get(name, {}), self.stamp)

    def remember_shown(self, names: Names) -> None:
        """Of the tags that served names are made from, so that a plan needs no server."""
        ledger = self.ledger
        in_use = {record["from"] for record in ledger.served.values() if "from" in record}
        ledger.shown = {name: ledger.shown[name] for name in ledger.shown.keys() & in_use}
        for name in in_use & names.all().keys():
            state = {"digest": names.all()[name], "release": names.release}
            state["sent"] = ledger.tags.get(name, {}).get("written", [])
            if any(ledger.shown.get(name, {}).get(key) != state[key] for key in state):
                ledger.shown.pop(name, None)
                if (model := self.show(names, name)).get("files"):
                    ledger.shown[name] = state | {"model": model}

    def save_ledger(self) -> None:
        ledger = self.ledger
        ledger.blobs = {d: stamp for d, stamp in ledger.blobs.items() if self.stamp(d)}
        content = {key: value for key, value in vars(ledger).items() if value or key != "shown"}
        with self.writing():
            if self.ledger_file.write(content | {"listed": sorted(ledger.listed)}):
                owner = (self.root / "blobs").stat()  # The folder itself may be a shared one.
                try_chown(self.ledger_file.path, owner.st_uid, owner.st_gid)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """On a share that squashes root, root writes as the store's owner."""
        blobs = self.root / "blobs"
        if os.geteuid() != 0 or not blobs.exists() or os.access(blobs, os.W_OK):
            yield
            return
        owner, group = blobs.stat(), os.getegid()
        try:
            os.setegid(owner.st_gid)
            os.seteuid(owner.st_uid)
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)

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


@dataclass(frozen=True)
class Download:
    """Ollama fills `BLOB-partial`, and notes each part's progress in `BLOB-partial-0`, `-1`, ..."""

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
        if match := DOWNLOAD_NAME.fullmatch(file.name):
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
            with suppress(OSError), store.writing():
                status = file.stat()
                os.utime(file)
                times[file] = (status.st_atime_ns, status.st_mtime_ns)
    try:
        yield
    finally:
        for file, before in times.items():
            with suppress(FileNotFoundError, PermissionError), store.writing():
                os.utime(file, ns=before)
