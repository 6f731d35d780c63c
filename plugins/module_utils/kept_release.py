"""A copy of the installed release beside the store, for the next host that mounts that volume.

It is one tar file, whose name ends in its SHA-256.
"""

from __future__ import annotations

import hashlib
import os
import platform
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, cast

from .jobs import Job
from .layout import KEPT_RELEASE_PREFIX
from .release import Release
from .store import Store, mount_point_of
from .system import Facts

SPARE_SHARE = 0.05  # of the volume, which a copy must leave free


def kept_releases(store: Store) -> list[Path]:
    folders = (store.root.resolve(), store.root.resolve().parent)
    return [path for folder in folders for path in folder.glob(f"{KEPT_RELEASE_PREFIX}*")]


class KeptRelease:
    def __init__(self, store: Store, wanted: Facts) -> None:
        self.release, self._store, self._wanted = Release.current(), store, wanted
        kind = f"{wanted['version']}-{platform.machine()}{'-rocm' * wanted['rocm']}"
        self._stem = f"{KEPT_RELEASE_PREFIX}{kind}."

    def open_checked(self, job: Job) -> IO[bytes] | None:
        """Root will run what is in it, so it counts only if nobody else can have written it."""
        for path in self._copies():
            file = path.open("rb")  # and unpacked from this handle, so that it cannot be swapped
            status = os.fstat(file.fileno())
            is_roots = status.st_uid == 0 and not status.st_mode & 0o022
            if is_roots and job.sha256("checking the kept release", file) in path.name:
                return file
            file.close()
            job.notes.append(f"{path} was damaged or not root's, so the release was downloaded.")
            path.unlink()
        return None

    def update(self, job: Job) -> None:
        """A copy is only a saving, so a failure to make one is a note."""
        current = self._copies()
        for path in kept_releases(self._store):
            if path not in current and job.will(f"remove {path}"):
                path.unlink()
        files = self.release.receipt.read().get("files")
        if current or not (self._wanted["keep_release"] and files):
            return
        root, disk = self._store.root.resolve(), self._store.filesystem()
        folder = root if str(root) == mount_point_of(root) else root.parent
        size = sum(size for size, _mtime in files.values())
        try:
            if size + disk["size_bytes"] * SPARE_SHARE > disk["free_bytes"]:
                raise OSError("it has no room")
            if not job.check_mode:
                self._write(job, folder, size)
            job.actions.append(f"keep a copy of the release in {folder}")
        except OSError as error:
            job.notes.append(f"{folder} keeps no copy of the release: {error.strerror or error}.")

    def _copies(self) -> list[Path]:
        found = kept_releases(self._store) if self._wanted["keep_release"] else []
        return [p for p in found if p.name.startswith(self._stem) and p.suffix == ".tar"]

    def _write(self, job: Job, folder: Path, size: int) -> None:
        draft, digest = folder / f"{self._stem}draft", hashlib.sha256()
        command = ["tar", "-c", "-C", str(self.release.prefix), "--exclude=.ollama-deploy.json"]
        command += ["bin/ollama", "lib/ollama"]
        try:
            # Exclusive, so that it follows no link that the service's user has planted.
            with draft.open("xb") as file, Popen(command, stdout=PIPE) as tar:
                if os.fstat(file.fileno()).st_uid != 0:
                    raise OSError("root cannot own a file there")
                for chunk in job.chunks("keeping the release", cast(IO[bytes], tar.stdout), size):
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            if tar.returncode != 0:
                raise OSError(f"tar ended with status {tar.returncode}")
            draft.rename(folder / f"{self._stem}{digest.hexdigest()}.tar")
        finally:
            draft.unlink(missing_ok=True)
