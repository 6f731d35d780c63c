"""Take away the server that a run set up."""

from __future__ import annotations

import shutil
from contextlib import suppress
from pathlib import Path

from . import layout
from .boot import request_boot
from .jobs import Job
from .kept_release import kept_releases
from .nvidia import TOOLKIT_KEY, TOOLKIT_SOURCE
from .ownership import own_folders
from .release import Release, leftovers
from .server import inspect_server, retire
from .service import sync_firewall
from .store import Store
from .system import Facts, read_text, run
from .volume import unmount_volume


def uninstall(job: Job, removal: Facts, volume: str | None, volume_mount: str) -> None:
    """Drivers, packages and Docker's settings stay: other programs may rely on them by now."""
    request_boot(job, options=[])
    if job.actions:
        job.notes.append(
            "The GPU keeps its memory limit and job timeout until the next boot. The carve-out, "
            "the kernel and Mesa stay as they are."
        )
    _remove_server(job, removal)
    if volume:
        unmount_volume(job, volume, volume_mount)


def _remove_server(job: Job, removal: Facts) -> None:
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
    hand_back = native.exists and not (unit_is_ours or removal["leave_stopped"])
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
