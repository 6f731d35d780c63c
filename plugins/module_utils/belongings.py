"""The files that uninstalling may remove: each is listed, so nothing goes with its folder."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .jobs import Job
from .kept_release import kept_releases
from .layout import CONFIG_DIR, STATE_DIR, UNIT_FILE
from .nvidia import TOOLKIT_KEY, TOOLKIT_SOURCE
from .release import Release, leftovers
from .store import Store
from .store_files import entries, is_folder, is_ollamas, own_folders

# All that runs keep in STATE_DIR, as patterns, with a folder after what it holds.
STATE_FILES = (
    *("checkpoint/*.json", "checkpoint/[0-9]", "checkpoint/[0-9][0-9]", "checkpoint"),
    *("boot.json", "loads.json", "speeds.json", "release.json", "deployment.json"),
)
MOST_NAMED = 5  # of the things that stay in one folder


@dataclass
class Belongings:
    paths: list[Path]  # A folder among them goes only if it is empty by then.
    folders: list[Path]  # that hold many of those, and are spoken of in their place

    def announce(self, job: Job) -> bool:
        """Says what goes and what stays. Returns whether anything goes."""
        going, before = dict.fromkeys(filter(os.path.lexists, self.paths)), len(job.actions)
        alone = (path for path in going if not any(map(path.is_relative_to, self.folders)))
        job.actions += [f"remove {path}" for path in alone]
        for folder in self.folders:
            inside = list(entries(folder))
            stay = sorted({p.relative_to(folder).parts[0] for p in inside if p not in going})
            goes_whole = is_folder(folder) and not (stay or folder.is_mount())
            if goes_whole or any(path in going and not is_folder(path) for path in inside):
                job.actions.append(f"remove {'our files from ' * bool(stay)}{folder}")
            if stay:
                more = f" and {len(stay) - MOST_NAMED} more" * (len(stay) > MOST_NAMED)
                job.notes.append(
                    f"{folder} stays, since it holds what is not known to be ours to remove: "
                    f"{', '.join(stay[:MOST_NAMED])}{more}."
                )
        return len(job.actions) > before

    def remove(self) -> None:
        for path in self.paths:
            if is_folder(path):
                _remove_if_empty(path)
            else:
                path.unlink(missing_ok=True)
        for folder in self.folders:
            _remove_if_empty(folder)


def server_files(
    job: Job, release: Release, store: Store, managed: list[Path], *, unit_is_ours: bool
) -> Belongings:
    scratch = [*leftovers(release), *[release.previous.prefix] * release.has_previous]
    paths = [*managed, TOOLKIT_SOURCE, TOOLKIT_KEY, *kept_releases(store), *store.uploads()]
    paths += [path for folder in scratch for path in entries(folder)]
    folders = [*scratch, CONFIG_DIR, STATE_DIR]
    if unit_is_ours and release.is_ours:
        paths += [path for path in release.installed_files() if path != release.receipt.path]
        paths += filter(is_folder, entries(release.libraries))
        folders.append(release.libraries)
    elif unit_is_ours and release.binary.exists():
        job.notes.append(f"{release.binary} stays, since nothing shows that a run installed it.")
    # Last, so that a second try can still tell what is ours.
    paths += [*[UNIT_FILE] * unit_is_ours, release.receipt.path]
    paths += [path for pattern in STATE_FILES for path in STATE_DIR.glob(pattern)]
    return Belongings(paths, folders)


def model_files(job: Job, store: Store) -> Belongings:
    """A linked file loses its link and keeps its target."""
    tops = []
    for top in own_folders(store):
        other = Store(str(top.resolve().parent))
        in_use = {path.resolve() for path in own_folders(other) if any(path.glob("[!.]*"))}
        if in_use.difference(path.resolve() for path in own_folders(store)):
            job.notes.append(f"{top} stays, since it is a link into another store, {other.root}.")
        else:
            tops.append(top)
    paths = [path for top in tops for path in entries(top) if is_ollamas(path, top)]
    return Belongings([*paths, store.ledger_file.path], tops)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):  # It is gone, is a link or a mount, or holds the user's files.
        folder.rmdir()
