#!/usr/bin/python
"""Take away the server that a run set up."""

DOCUMENTATION = r"""
module: ollama_remove
short_description: Undo a deployment of Ollama
description:
  - Removes the managed files, the firewall table, the container and the record. If the unit was
    created by this collection, it goes too, with the release.
  - An Ollama that was there before stays installed, and runs on its own settings unless
    O(leave_stopped) is set. The user and the packages stay.
author: The ollama-deploy maintainers
extends_documentation_fragment: ollama_deploy.core.job
options:
  store:
    description: A model store to empty. Leave it out to keep the models.
    type: str
  leave_stopped:
    description: Disable a unit that was there before, as when it would listen in public.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Remove Ollama and keep the models
  ollama_deploy.core.ollama_remove:
"""

RETURN = r"""
removed:
  description: The paths removed.
  type: list
  elements: str
  returned: success
"""

import shutil
from contextlib import suppress
from pathlib import Path

from ..module_utils import layout
from ..module_utils.firewall import sync_firewall
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.ownership import own_folders
from ..module_utils.release import Release
from ..module_utils.server import look, retire
from ..module_utils.store import Store
from ..module_utils.system import Facts, read_text, run
from ..module_utils.unit_files import read_unit


def doomed_paths(params: Facts, *, unit_is_ours: bool) -> list[Path]:
    release = Release.of(read_unit())
    paths = [*layout.SERVER_FILES, layout.STATE_DIR, release.previous.prefix, release.receipt]
    if unit_is_ours:
        paths.append(layout.UNIT_FILE)
        if release.receipt.exists():
            paths += [release.binary, release.libraries]
    if params["store"]:
        store = Store(params["store"])
        paths += [*own_folders(store), store.ledger.file]
    return [path for path in paths if path.exists()]


def delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path.resolve())
    path.unlink(missing_ok=True)


def remove(params: Facts, check_mode: bool, report: Report) -> Facts:
    unit_is_ours = read_text(layout.UNIT_FILE).startswith(layout.OUR_UNIT_MARK)
    paths = doomed_paths(params, unit_is_ours=unit_is_ours)
    if paths and not check_mode:
        native, container = look("native"), look("docker")
        hand_back = native.exists and not (unit_is_ours or params["leave_stopped"])
        if container.exists:
            retire(container)
        if hand_back:
            run("systemctl", "stop", native.unit)
        elif native.exists:
            retire(native)
        for path in paths:
            delete(path)
        for folder in (layout.CONFIG_DIR, layout.DROP_IN.parent):
            with suppress(OSError):  # It is gone, or holds the user's own files.
                folder.rmdir()
        run("systemctl", "daemon-reload")
        sync_firewall(check_mode)
        if hand_back and (native.active or container.active):
            run("systemctl", "enable", "--now", native.unit)
    removed = [str(path) for path in paths]
    return {"changed": bool(paths), "removed": removed, "diff": {"prepared": "\n".join(removed)}}


def main() -> None:
    run_as_job(
        {"store": {"type": "str"}, "leave_stopped": {"type": "bool", "default": False}}, remove
    )


if __name__ == "__main__":
    main()
