"""Take away the server that a run set up, and no file that cannot be shown to be ours."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from pathlib import Path

from . import layout
from .belongings import Belongings, model_files, server_files
from .boot import request_boot
from .drain import drained
from .firewall import sync_firewall
from .haproxy_removal import remove_proxy
from .install import UNIT
from .jobs import Job, new_generation
from .ownership import newer_folders_in_use
from .release import Release
from .server import inspect_server, retire
from .store import Store
from .stored import CHECKPOINT_INDEX
from .system import Facts, read_text, run
from .volume import unmount_volume

UNIT_SUFFIXES = (".service", ".socket", ".timer", ".path")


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
        remove_proxy(job, "relay", removal["drain_seconds"])
        is_unsafe_to_start = _restore_release(job, Store(removal["store"]))
        _remove_server(job, removal, leave_stopped=removal["leave_stopped"] or is_unsafe_to_start)
        if volume:
            unmount_volume(job, volume, volume_mount)
    return {}


def _restore_release(job: Job, store: Store) -> bool:
    """What a dead run set aside may be the user's own. Returns whether it could prune models."""
    release = Release.current()
    was_replaced = CHECKPOINT_INDEX.path.exists() and not release.unfinished.exists()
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
    release, store = Release.current(), Store(removal["store"])
    unit_is_ours = read_text(layout.UNIT_FILE).startswith(layout.OUR_UNIT_MARK)
    managed = [path for path in map(Path, removal["managed_paths"]) if path.is_file()]
    ours = server_files(job, release, store, managed, unit_is_ours=unit_is_ours)
    models = model_files(job, store) if removal["remove_models"] else Belongings([], [])
    has_work = [ours.announce(job), models.announce(job)]
    if unit_is_ours:
        _keep_edited_unit(job, release)
    job.diffs.append({"prepared": "\n".join(job.actions)})
    if job.check_mode or not any(has_work):
        return

    native, container = inspect_server("native"), inspect_server("docker")
    hand_back = native.exists and not (unit_is_ours or leave_stopped)
    with drained(job, container if container.pid else native, removal["drain_seconds"]):
        if container.exists:
            retire(container)
        if hand_back:
            run("systemctl", "stop", native.unit)
        elif native.exists:
            retire(native)
    for path in managed:  # After the server, which one of them may be guarding.
        if path.suffix in UNIT_SUFFIXES:
            run("systemctl", "disable", "--now", path.name)
    if removal["remove_models"]:
        with store.writing():  # Listed again, since the server may have written as it stopped.
            model_files(Job(check_mode=False), store).remove()
    ours.remove()
    with suppress(OSError):  # It is gone, or holds the user's own files.
        layout.DROP_IN.parent.rmdir()
    run("systemctl", "daemon-reload")
    sync_firewall(check_mode=False)
    if hand_back and (native.active or container.active):
        run("systemctl", "enable", "--now", native.unit)


def _keep_edited_unit(job: Job, release: Release) -> None:
    text, copy = read_text(layout.UNIT_FILE), layout.UNIT_FILE.with_suffix(".service.kept")
    if text != UNIT.format(mark=layout.OUR_UNIT_MARK, binary=release.binary):
        job.notes.append(f"{layout.UNIT_FILE} was edited, so its text is kept in {copy}.")
        if not job.check_mode:
            run("cp", "--archive", "--backup=numbered", layout.UNIT_FILE, copy)
