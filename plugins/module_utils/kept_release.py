"""A copy of the installed release beside the store, for the next host that mounts that volume.

It is one tar file, whose name ends in its SHA-256.
"""

from __future__ import annotations

import os
import platform
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import IO

from .jobs import Job
from .layout import KEPT_RELEASE_PREFIX
from .progress import Progress
from .release import Release
from .store import Store, mount_point_of
from .system import Facts

SPARE_SHARE = 0.05  # of the volume, which a copy must leave free once the models are pulled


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

    def update(self, job: Job, models: list[Facts]) -> None:
        """Runs beside the pull. A copy is only a saving, so a failure to make one is a note."""
        current = self._copies()
        for path in kept_releases(self._store):
            if path not in current:
                if not job.check_mode:
                    path.unlink()
                job.actions.append(f"remove {path}")
        files = self.release.receipt.read().get("files")
        if current or not (self._wanted["keep_release"] and files):
            return
        root = self._store.root.resolve()
        folder = root if str(root) == mount_point_of(root) else root.parent
        needed = sum(size for size, _mtime in files.values())
        needed += sum(self._store.missing_bytes(model["blobs"]) for model in models)
        disk = self._store.filesystem()
        if needed + disk["size_bytes"] * SPARE_SHARE > disk["free_bytes"]:
            job.notes.append(f"{folder} has no room for a copy of the release, so none is kept.")
        elif job.check_mode or self._write(folder):
            job.actions.append(f"keep a copy of the release in {folder}")
        else:
            job.notes.append(f"No copy of the release could be kept in {folder}.")

    def _copies(self) -> list[Path]:
        found = kept_releases(self._store) if self._wanted["keep_release"] else []
        return [p for p in found if p.name.startswith(self._stem) and p.suffix == ".tar"]

    def _write(self, folder: Path) -> bool:
        draft = folder / f"{self._stem}draft"
        content = ("--exclude=.ollama-deploy.json", "bin/ollama", "lib/ollama")
        with suppress(OSError), draft.open("xb+") as file:  # Exclusive: it follows no planted link.
            command = ("tar", "-c", "-C", str(self.release.prefix), *content)
            made = subprocess.run(command, stdout=file, check=False)
            if made.returncode == 0 and os.fstat(file.fileno()).st_uid == 0:
                os.fsync(file.fileno())
                file.seek(0)
                draft.rename(folder / f"{self._stem}{Progress().sha256('', file)}.tar")
                return True
        with suppress(OSError):
            draft.unlink()
        return False
