#!/usr/bin/python
"""Delete the models that an inventory once listed and no longer does."""

DOCUMENTATION = r"""
module: ollama_prune
short_description: Remove the models that are no longer planned
description:
  - Has the server delete the tags and served names of earlier plans, with any copies that it
    converted from them. Models that no plan used are kept.
  - Also removes downloads that were abandoned over a day ago.
author: The ollama-deploy maintainers
extends_documentation_fragment:
  - ollama_deploy.core.job
  - ollama_deploy.core.job.server
  - ollama_deploy.core.job.models
options:
  sees_every_name:
    description: Whether the server's release can see every name in the store. If not, no name is
      deleted, since its files may also belong to a name that the server does not see.
    type: bool
    default: false
  reclaim:
    description: Also start a second Ollama on the store for a moment, which removes the files that
      no model uses. Check mode cannot know which those are.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Prune
  ollama_deploy.core.ollama_prune:
    store: "{{ deployment.store }}"
    models: "{{ deployment.models }}"
    sees_every_name: "{{ deployment.pruning.sees_every_name }}"
"""

RETURN = r"""
removed:
  description: The names and files removed.
  type: list
  elements: str
  returned: success
notes:
  description: What was left undone, and why.
  type: list
  elements: str
  returned: success
"""

from ..module_utils.api import Api
from ..module_utils.downloads import find_downloads
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.names import Names
from ..module_utils.reclaim import reclaim
from ..module_utils.server import SERVER_OPTIONS, look
from ..module_utils.store import MODEL_OPTIONS, Store
from ..module_utils.system import Facts

NOT_RECLAIMED = (
    "Unused files were not reclaimed: an Ollama started outside the service lists other models "
    "than the service does, and could have taken their files for garbage."
)


def prune_names(store: Store, names: Names, models: list[Facts], check_mode: bool) -> list[str]:
    names.note_in(store.ledger)
    planned = {model[key] for model in models for key in ("stored_tag", "stored_serve_as")}
    planned = planned.union(*map(names.converted_copies, planned))
    records = store.ledger.tags | store.ledger.served
    # The user may since have made a model of their own under a name that we dropped.
    theirs = {
        n for n in records.keys() - planned if n in names and not names.still_holds(n, records[n])
    }
    store.ledger.listed -= theirs.union(*map(names.converted_copies, theirs))
    unplanned = sorted(store.ledger.listed & names.all().keys() - planned)
    if not check_mode:
        for name in unplanned:
            names.delete(name)
        names.settle_in(store)
    return unplanned


def prune(params: Facts, check_mode: bool, report: Report) -> Facts:
    store, server, notes = Store(params["store"]), look(params["route"]), []
    abandoned = [download for download in find_downloads(store).values() if download.is_abandoned]
    removed = [download.data.name for download in abandoned]
    if not check_mode:
        for download in abandoned:
            download.remove()
    # In check mode, there may be no server yet.
    if params["sees_every_name"] and server.uses_store(store.root):
        names = Names(Api(params["url"]))
        removed += prune_names(store, names, params["models"], check_mode)
        if params["reclaim"] and not check_mode:
            report("letting Ollama reclaim the files that no model uses")
            if (files := reclaim(server, names, store)) is None:
                notes.append(NOT_RECLAIMED)
            removed += files or []
    diff = {"prepared": "\n".join(removed)}
    return {"changed": bool(removed), "removed": removed, "notes": notes, "diff": diff}


def main() -> None:
    flag = {"type": "bool", "default": False}
    run_as_job({**SERVER_OPTIONS, **MODEL_OPTIONS, "sees_every_name": flag, "reclaim": flag}, prune)


if __name__ == "__main__":
    main()
