#!/usr/bin/python
"""Bring each planned model into the store, whole, under its served name."""

DOCUMENTATION = r"""
module: ollama_models
short_description: Pull, check and name Ollama's models
description:
  - Pulls each tag that is absent or damaged, after a check for disk space, and creates its served
    name. Stalled pulls resume, and a download whose parts are damaged starts again.
  - A stored file is hashed only if it has changed since it was last found sound.
author: The ollama-deploy maintainers
extends_documentation_fragment:
  - ollama_deploy.core.job
  - ollama_deploy.core.job.server
  - ollama_deploy.core.job.models
options:
  update:
    description: Replace a stored tag whose digest is not the planned one.
    type: bool
    default: false
  full_check:
    description: Hash every file of these models.
    type: bool
    default: false
  stall_seconds:
    description: How long a pull may go without new bytes before it is retried.
    type: int
    default: 120
  tries:
    description: How many tries in a row may fail without getting any further.
    type: int
    default: 5
"""

EXAMPLES = r"""
- name: Pull the planned models
  ollama_deploy.core.ollama_models:
    store: "{{ deployment.store }}"
    models: "{{ deployment.models }}"
"""

RETURN = r"""
actions:
  description: What was done, or in check mode would be.
  type: list
  elements: str
  returned: success
notes:
  description: What Ollama changed of its own accord in a name that was created.
  type: list
  elements: str
  returned: success
"""

from contextlib import suppress

from ..module_utils.api import Api
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.names import Names
from ..module_utils.server import SERVER_OPTIONS, look
from ..module_utils.stocking import Stocking
from ..module_utils.store import MODEL_OPTIONS, Store
from ..module_utils.system import Facts, HostError


def outcome(actions: list[str], notes: list[str]) -> Facts:
    diff = {"prepared": "\n".join(actions)}
    return {"changed": bool(actions), "actions": actions, "notes": notes, "diff": diff}


def foresee(store: Store, models: list[Facts]) -> list[str]:
    """Check mode has started no server, so it goes by the ledger."""
    actions = []
    for model in models:
        if not {model["stored_tag"], model["stored_serve_as"]} <= store.ledger.listed:
            actions += [f"pull {model['tag']}", f"serve {model['tag']} as {model['serve_as']}"]
    return actions


def stock_all(params: Facts, check_mode: bool, report: Report) -> Facts:
    store, api = Store(params["store"]), Api(params["url"])
    if not (look(params["route"]).uses_store(store.root) and api.version(timeout=60)):
        if check_mode:
            return outcome(foresee(store, params["models"]), [])
        raise HostError(
            f"No server at {params['url']} is using the store {store.root}. "
            "Run with the `server` tag, which starts one."
        )
    if params["full_check"]:
        store.ledger.blobs.clear()
    names = Names(api)
    jobs = [Stocking(model, params, check_mode, report, store, names) for model in params["models"]]
    for job in jobs:
        job.require_free_name()
    for job in jobs:
        try:
            job.run()
        finally:
            if not check_mode:
                with suppress(OSError):  # A full disk has a better message on its way.
                    store.save_ledger()
    return outcome(
        [action for job in jobs for action in job.actions],
        [note for job in jobs for note in job.notes],
    )


def main() -> None:
    run_as_job(
        {
            **SERVER_OPTIONS,
            **MODEL_OPTIONS,
            "update": {"type": "bool", "default": False},
            "full_check": {"type": "bool", "default": False},
            "stall_seconds": {"type": "int", "default": 120},
            "tries": {"type": "int", "default": 5},
        },
        stock_all,
    )


if __name__ == "__main__":
    main()
