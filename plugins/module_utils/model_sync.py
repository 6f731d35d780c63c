"""Bring each planned model into the store, from wherever it is, and under its served name."""

from contextlib import suppress

from . import processes
from .api import Api
from .checkpoint import Checkpoint
from .jobs import Job
from .names import Names
from .own_sync import FileSync, StoredSync
from .server import inspect_server
from .serving import serving_action
from .store import Store
from .system import Facts, HostError, use_proxies_of
from .tag_sync import ModelSync
from .upload import remove_other_uploads


def sync_models(job: Job, plan: Facts, checkpoint: Checkpoint) -> None:
    store, api, server = Store(plan["store"]), Api(plan["url"]), inspect_server(plan["route"])
    if not (server.uses_store(store.root) and api.version(timeout=60)):
        if not job.check_mode:
            raise HostError(
                f"No server at {plan['url']} is using the store {store.root}. "
                "Run with the `server` tag, which starts one."
            )
        held = store.ledger.listed | store.ledger.shown.keys()
        for model in plan["models"]:  # Check mode has started no server, so it goes by the ledger.
            if not {model["stored_tag"], model["stored_serve_as"]} <= held:
                job.actions += [*_kind_of(model).first_actions(model), serving_action(model)]
        return
    use_proxies_of(processes.environment(server.pid))
    if plan["pulling"]["full_check"]:
        store.ledger.blobs.clear()
    names = Names(api)
    syncs = [_kind_of(m)(m, plan["pulling"], job, checkpoint, store, names) for m in plan["models"]]
    for sync in syncs:
        sync.serving.require_free_name()
    remove_other_uploads(job, store, [blob for model in plan["models"] for blob in model["blobs"]])
    for sync in syncs:
        try:
            sync.run()
        finally:
            if not job.check_mode:
                with suppress(OSError):  # A full disk has a better message on its way.
                    store.save_ledger()


def _kind_of(model: Facts) -> type[ModelSync]:
    return (
        {"file": FileSync, "stored": StoredSync}[model["local"]["kind"]]
        if model["local"]
        else ModelSync
    )
