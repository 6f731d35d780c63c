#!/usr/bin/python
"""Make a run all or nothing: save what works, then either commit the change or go back."""

DOCUMENTATION = r"""
module: ollama_checkpoint
short_description: Save a working server's configuration, and restore or commit it
description:
  - A checkpoint holds the managed files, and has the server keep a copy of each model name that
    is replaced. With the release that M(ollama_deploy.core.ollama_install) set aside, it is enough
    to bring the old server back.
  - A checkpoint left by an interrupted run is kept, since it is the last state known to work.
author: The ollama-deploy maintainers
extends_documentation_fragment: [ollama_deploy.core.job, ollama_deploy.core.job.server]
options:
  state:
    description:
      - V(saved) takes a checkpoint of the server at O(route) and O(url).
      - V(restored) goes back to the checkpoint, if there is one and anything has changed since.
      - V(committed) drops it, the previous release and superseded weights, and stores O(record).
    type: str
    choices: [saved, restored, committed]
    required: true
  store:
    description: The model store, for V(saved) and V(committed).
    type: str
  names:
    description: Full names to copy now, before an upgrade. This release may not be able to read a
      copy that a newer one makes. Otherwise a name is copied when it is about to be replaced.
    type: list
    elements: str
    default: []
  sees_every_name:
    description: Whether the server's release can see every name in the store. If not,
      V(committed) frees no weights.
    type: bool
    default: false
  record:
    description: What is now deployed, for V(committed).
    type: dict
  passed:
    description: The C(seal) of the server that has just passed, for V(committed).
    type: dict
"""

EXAMPLES = r"""
- name: Go back to the server that worked
  ollama_deploy.core.ollama_checkpoint:
    state: restored
"""

RETURN = r"""
state:
  description: How the server now stands, in words.
  type: str
  returned: when a checkpoint was restored
"""

import shutil
from contextlib import suppress
from pathlib import Path

from ..module_utils.api import Api, ApiError
from ..module_utils.downloads import sparing_downloads
from ..module_utils.firewall import sync_firewall
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.layout import (
    CHECKPOINT_DIR,
    CHECKPOINT_INDEX,
    DROP_IN,
    LAST_PASS,
    RECORD,
    SERVER_FILES,
    STATE_DIR,
)
from ..module_utils.names import Names
from ..module_utils.ownership import folders_in_use
from ..module_utils.release import Release
from ..module_utils.rollback import discard_copies, replaced_names, restore_names, save_names
from ..module_utils.server import SERVER_OPTIONS, look, other_route, restart, retire
from ..module_utils.store import Store
from ..module_utils.system import Facts, read_json, read_text, run, write_json
from ..module_utils.unit_files import read_unit

NO_PRUNING = """
# Added by ollama-deploy: this release would delete the files of models that a newer one wrote.
[Service]
Environment=OLLAMA_NOPRUNE=1
"""


def names_at(where: Facts) -> Names | None:
    """None unless the server at this route and URL answers, and is using this store."""
    if look(where["route"]).uses_store(Path(where["store"])):
        with suppress(ApiError):
            return Names(Api(where["url"]))
    return None


def note_names(names: Names, store: Store) -> None:
    """While this release can still be asked: the next one may list other names."""
    names.note_in(store.ledger)
    store.save_ledger()


def save(params: Facts, check_mode: bool) -> Facts:
    """A checkpoint is scratch, gone when the run ends, and so no change to report."""
    if check_mode:
        return {"changed": False}
    if not CHECKPOINT_INDEX.exists():
        CHECKPOINT_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        copies = {}
        for number, path in enumerate(SERVER_FILES):
            if path.exists():
                copies[str(path)] = str(number)
                run("cp", "--preserve", path, CHECKPOINT_DIR / str(number))
        server = look(params["route"])
        state: Facts = {"running": bool(server.pid), "enabled": server.enabled}
        state["folders"] = folders_in_use(Store(params["store"]))
        where = {key: params[key] for key in ("route", "url", "store")}
        write_json(CHECKPOINT_INDEX, {"format": 1, "copies": copies, **state, **where})
    if names := names_at(params):
        with suppress(OSError, ApiError):  # A store that cannot be written is about to be mended.
            note_names(names, Store(params["store"]))
            save_names(names, params["names"])
    return {"changed": False}


def copies_in(index: Facts) -> dict[Path, Path]:
    return {Path(path): CHECKPOINT_DIR / name for path, name in index.get("copies", {}).items()}


def has_changed_since(index: Facts) -> bool:
    copies, names = copies_in(index), names_at(index)
    return (
        Release.of(read_unit()).previous.prefix.exists()
        or look(other_route(index["route"])).in_use
        or (index["running"] and not Api(index["url"]).version())
        or any(path.exists() for path in SERVER_FILES if path not in copies)
        or any(read_text(path) != read_text(copy) for path, copy in copies.items())
        or bool(names and replaced_names(names, index))
    )


def restore(params: Facts, check_mode: bool) -> Facts:
    index = read_json(CHECKPOINT_INDEX)
    changed = bool(index) and has_changed_since(index)
    if check_mode or not index:
        return {"changed": changed}
    # Both releases put the names back, since each may keep them where the other does not look.
    if failed := names_at({**params, "store": index["store"]}):
        with suppress(OSError, ApiError):  # This is the server that has just failed.
            note_names(failed, Store(index["store"]))
            restore_names(failed, index)
            if not index["running"]:
                discard_copies(failed, free_files=False)
    outcome = {"state": go_back(index)} if changed else {}
    if names := names_at(index):
        restore_names(names, index)
        discard_copies(names, free_files=False)
        if changed and failed and (hidden := failed.missing_from(names)):
            outcome["state"] += (
                f". Until it is upgraded, it does not see {', '.join(hidden)}, which the newer "
                "release wrote"
            )
    discard()
    return {"changed": changed, **outcome}


def go_back(index: Facts) -> str:
    """Returns how the server now stands."""
    route = index["route"]
    if (rival := look(other_route(route))).in_use:
        retire(rival)
    Release.of(read_unit()).restore()
    for path in SERVER_FILES:
        path.unlink(missing_ok=True)
    for original, copy in copies_in(index).items():
        run("cp", "--preserve", "--remove-destination", copy, original)
    store = Store(index["store"])
    # The old release cannot see the names in a folder that the new one has brought into use.
    new_folders = set(folders_in_use(store)) - {"blobs", "manifests", *index.get("folders", ())}
    is_guarded = bool(new_folders) and route == "native" and forbid_pruning()
    unit = look(route).unit
    run("systemctl", "enable" if index["enabled"] else "disable", unit)
    run("systemctl", "daemon-reload")
    if index["running"]:
        api = Api(index["url"])
        with sparing_downloads(store):
            server = restart(route, api)
        own = next(found for found in server.listeners() if found["ours"])
        state = (
            f"Ollama {api.version()} is running as before, on {own['address']} port {own['port']}"
        )
    else:
        run("systemctl", "stop", unit)
        state = "Ollama is stopped, as it was before"
    sync_firewall(check_mode=False)
    if is_guarded:
        state += ". OLLAMA_NOPRUNE=1 was added, to keep every model's files"
    return state


def forbid_pruning() -> bool:
    """Returns whether the restored unit needed that. The next run rewrites the drop-in."""
    if read_unit().environment.get("OLLAMA_NOPRUNE") == "1":
        return False
    DROP_IN.parent.mkdir(exist_ok=True)
    with DROP_IN.open("a") as drop_in:
        drop_in.write(NO_PRUNING)
    return True


def commit(params: Facts, check_mode: bool) -> Facts:
    release = Release.of(read_unit())
    changed = release.previous.prefix.exists() or read_json(RECORD) != params["record"]
    if check_mode:
        return {"changed": changed}
    if changed:
        STATE_DIR.mkdir(exist_ok=True)
        write_json(RECORD, params["record"])
    discard()
    if names := names_at(params):
        changed |= discard_copies(names, free_files=params["sees_every_name"])
        store = Store(params["store"])
        if params["sees_every_name"]:
            for copy in names.unused_converted_copies(store.ledger):
                names.delete(copy)
                changed = True
        names.settle_in(store)
    if not release.unfinished.exists():
        release.discard_previous()
    if params["passed"]:
        write_json(LAST_PASS, params["passed"])  # Only a cache, so no change.
    return {"changed": changed}


def discard() -> None:
    CHECKPOINT_INDEX.unlink(missing_ok=True)
    shutil.rmtree(CHECKPOINT_DIR, ignore_errors=True)


STATES = {"saved": save, "restored": restore, "committed": commit}


def reach_state(params: Facts, check_mode: bool, report: Report) -> Facts:
    return STATES[params["state"]](params, check_mode)


def main() -> None:
    run_as_job(
        {
            **SERVER_OPTIONS,
            "state": {"type": "str", "choices": list(STATES), "required": True},
            "store": {"type": "str"},
            "names": {"type": "list", "elements": "str", "default": []},
            "sees_every_name": {"type": "bool", "default": False},
            "record": {"type": "dict"},
            "passed": {"type": "dict", "no_log": False},
        },
        reach_state,
    )


if __name__ == "__main__":
    main()
