"""Take away the server that a run set up."""

from __future__ import annotations

import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

from . import layout
from .boot import request_boot
from .checkpoint import INDEX
from .firewall import sync_firewall
from .jobs import Job, new_generation
from .kept_release import kept_releases
from .nvidia import TOOLKIT_KEY, TOOLKIT_SOURCE
from .ownership import newer_folders_in_use, own_folders
from .release import Release, leftovers
from .server import inspect_server, retire
from .store import Store
from .system import Facts, read_text, run
from .volume import unmount_volume


def uninstall(
    job: Job, removal: Facts, generation: str, volume: str | None, volume_mount: str
) -> Facts:
    """Drivers, packages and Docker's settings stay: other programs may rely on them by now."""
    if not job.check_mode and generation != read_text(layout.GENERATION):
        return {"stale": True}
    request_boot(job, options=[])
    if job.actions:
        job.notes.append(
            "The GPU keeps its memory limit and job timeout until the next boot. The carve-out, "
            "the kernel and Mesa stay as they are."
        )
    with nullcontext() if job.check_mode else new_generation():
        is_unsafe_to_start = _restore_release(job, Store(removal["store"]))
        _remove_server(job, removal, leave_stopped=removal["leave_stopped"] or is_unsafe_to_start)
        if volume:
            unmount_volume(job, volume, volume_mount)
    return {}


def _restore_release(job: Job, store: Store) -> bool:
    """What a dead run set aside may be the user's own. Returns whether it could prune models."""
    release = Release.current()
    was_replaced = INDEX.path.exists() and not release.unfinished.exists()
    is_set_aside = release.unfinished.exists() or (
        was_replaced and release.previous.binary.exists()
    )
    if not (is_set_aside and job.will("undo the install that an earlier run did not finish")):
        return False
    release.restore()
    if could_prune := was_replaced and bool(newer_folders_in_use(store)):
        job.notes.append(
            "If that Ollama stays installed, it is left stopped: it may delete the files of models "
            "that a newer release created. Set OLLAMA_NOPRUNE=1 before you start it."
        )
    return could_prune


def _remove_server(job: Job, removal: Facts, *, leave_stopped: bool) -> None:
    release, models = Release.current(), Store(removal["store"])
    unit_is_ours = read_text(layout.UNIT_FILE).startswith(layout.OUR_UNIT_MARK)
    paths = [*map(Path, removal["managed_paths"]), TOOLKIT_SOURCE, TOOLKIT_KEY]
    paths += [*kept_releases(models), *leftovers(release), release.previous.prefix]
    if unit_is_ours and release.is_ours:
        paths += [release.binary, release.libraries]
    elif unit_is_ours and release.binary.exists():
        job.notes.append(f"{release.binary} stays, since nothing shows that a run installed it.")
    if removal["remove_models"]:
        paths += [*own_folders(models), models.ledger_file.path]
    # Last, so that a second try can still tell what is ours.
    paths += [*[layout.UNIT_FILE] * unit_is_ours, release.receipt.path, layout.STATE_DIR]
    paths = [path for path in paths if path.exists()]
    job.actions += [f"remove {path}" for path in paths]
    job.diffs.append({"prepared": "\n".join(job.actions)})
    if job.check_mode or not paths:
        return

    native, container = inspect_server("native"), inspect_server("docker")
    hand_back = native.exists and not (unit_is_ours or leave_stopped)
    if container.exists:
        retire(container)
    if hand_back:
        run("systemctl", "stop", native.unit)
    elif native.exists:
        retire(native)
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path.resolve())
        path.unlink(missing_ok=True)
    for folder in (layout.CONFIG_DIR, layout.DROP_IN.parent):
        with suppress(OSError):  # It is gone, or holds the user's own files.
            folder.rmdir()
    run("systemctl", "daemon-reload")
    sync_firewall(check_mode=False)
    if hand_back and (native.active or container.active):
        run("systemctl", "enable", "--now", native.unit)
