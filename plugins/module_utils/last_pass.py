"""The last pass of verification, which stands while the server and its files stay as they were."""

import hashlib
import json

from .layout import LAST_PASS
from .names import Names
from .server import Server
from .store import Store
from .system import Facts, read_json


def seal(
    server: Server, names: Names, plan_digest: str, store: Store, models: list[Facts]
) -> Facts:
    """Differs after a restart, once a model's name is changed, and once a file of it is written."""
    planned = [model[key] for model in models for key in ("stored_tag", "stored_serve_as")]
    blobs = {digest for name in planned for digest in names.files(name)}
    for model in models:
        served = model["stored_serve_as"]
        blobs.update(model["blobs"], store.small_blobs_of(served, names.digests(served)))
    passed = {"plan": plan_digest, "store": str(store.root), "names": planned}
    passed["blobs"] = sorted(blobs)
    return {**passed, "state": _state(server, names, passed)}


def passed_plan(server: Server, names: Names) -> str | None:
    last = read_json(LAST_PASS)
    stands = "blobs" in last and last["state"] == _state(server, names, last)
    return last["plan"] if stands else None


def _state(server: Server, names: Names, passed: Facts) -> str:
    digests = [names.digests(name) for name in passed["names"]]
    stamps = list(map(Store(passed["store"]).stamp, passed["blobs"]))
    return hashlib.sha256(json.dumps([server.run_id, digests, stamps]).encode()).hexdigest()
