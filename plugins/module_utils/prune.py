"""Delete the models that are no longer planned, and have Ollama free the files that none uses."""

import os
from collections.abc import Iterable
from contextlib import suppress

from .api import ApiError
from .jobs import Job
from .names import Names, full_name
from .provenance import MADE, origin_of
from .second_server import second_server
from .server import Server, inspect_server, names_at
from .store import Store, find_downloads, sparing_downloads
from .store_files import strangers_in_blobs
from .system import Facts, HostError


def prune(job: Job, plan: Facts, offered: Iterable[str]) -> bool:
    """Returns whether it had to spare a name that a gateway still sends requests for."""
    store, planned = Store(plan["store"]), _planned_names(plan["models"])
    spared = set(map(full_name, offered)) - planned
    for download in find_downloads(store).values():
        if download.is_abandoned and job.will(f"remove the abandoned {download.data.name}"):
            with store.writing():
                download.remove()
    # In check mode, there may be no server yet.
    names = names_at(plan["route"], plan["url"], plan["store"])
    if names and plan["pruning"]["sees_every_name"]:
        _delete_unplanned(job, store, names, planned | spared)
        if plan["pruning"]["reclaim"] and not job.check_mode:
            _reclaim(job, inspect_server(plan["route"]), names, store)
    return bool(spared)


def _planned_names(models: list[Facts]) -> set[str]:
    return {model[key] for model in models for key in ("stored_tag", "stored_serve_as")}


def _delete_unplanned(job: Job, store: Store, names: Names, kept: set[str]) -> None:
    store.note(names)
    ledger = store.ledger
    dropped = ledger.listed & names.all().keys() - kept
    dropped -= set(names.unused_converted_copies(ledger.listed, going=names.all()))
    ours = sorted(name for name in dropped if origin_of(names, ledger, name) == MADE)
    for name in sorted(dropped.difference(ours)):
        ledger.listed -= {name, *names.converted_copies(name)}
        job.notes.append(
            f"{names.spelling(name)} is no longer planned, but stays: nothing shows that a run "
            f"made the model that it holds. `ollama rm {names.spelling(name)}` removes it."
        )
    for name in (*ours, *names.unused_converted_copies(ledger.listed, going=ours)):
        if name in names and job.will(f"delete {names.spelling(name)}"):
            # Without its name, a model can no longer be unloaded. Its requests end first.
            for row in (row for row in names.api.loaded() if full_name(row["name"]) == name):
                with suppress(ApiError):
                    names.unload(row)
            names.delete(name)
    if not job.check_mode:
        store.settle(names)


def _reclaim(job: Job, server: Server, names: Names, store: Store) -> None:
    """Ollama frees files only as it starts. To spare the server, a second one starts briefly."""
    if strangers := strangers_in_blobs(store):
        job.notes.append(
            f"Unused files were not reclaimed: Ollama would also delete {strangers[0]}, which is "
            "not one of its own. Move such files out of that folder."
        )
        return
    job.report("letting Ollama free the files that no model uses")
    # The service may have mounts of its own, and a name that is out of sight loses its files.
    trial = _run_briefly(server, prune=False)
    names.refresh()
    if (trial.release, trial.all()) != (names.release, names.all()):
        job.notes.append(
            "Unused files were not reclaimed: an Ollama started outside the service lists other "
            "models than the service does, and could have taken their files for garbage."
        )
        return
    before = set(store.root.glob("blobs/*"))
    with sparing_downloads(store):
        _run_briefly(server, prune=True)
    if freed := sum(not os.path.lexists(path) for path in before):
        job.actions.append(f"free {freed} stored files that no model uses")


def _run_briefly(server: Server, *, prune: bool) -> Names:
    try:
        with second_server(server, prune=prune) as names:
            return names
    except HostError as error:
        raise HostError(
            f"Could not prune the store. {error} Run again without ollama_prune_models."
        ) from error
