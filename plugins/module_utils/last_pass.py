"""The one fast path: the last pass of verification stands while nothing that a run manages changes.

It is keyed on the fingerprint of the rendered plan, and on a fingerprint of the host as it passed.
"""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from .firewall import firewall_facts
from .layout import RUN_DIR
from .names import Names
from .ownership import is_ready
from .preload_unit import preloader_state
from .relay_state import RelayState
from .release import Release, leftovers
from .secrecy import salted_hash
from .server import Server, inspect_server, other_route
from .store import Store
from .stored import CHECKPOINT_INDEX, RECORD
from .system import Facts, file_stamp, read_json, read_text, write_file
from .unit_files import read_unit

LAST_PASS = RUN_DIR / "last-pass.json"  # of one server process, so a reboot may clear it


def remember_pass(plan: Facts, server: Server, names: Names, findings: Facts) -> None:
    store, models = Store(plan["store"]), plan["models"]
    planned = [model[key] for model in models for key in ("stored_tag", "stored_serve_as")]
    blobs = {digest for name in planned for digest in names.files(name)}
    for model in models:
        served = model["stored_serve_as"]
        blobs.update(model["blobs"], store.small_blobs_of(served, names.digests(served)))
    files = [*plan["managed_paths"], *map(store.blob, sorted(blobs)), store.ledger_file.path]
    passed = {"plan": plan["record"]["applied"], "models": findings, "store": plan["store"]}
    passed |= {"names": planned, "files": list(map(str, files))}
    passed["secrets"] = salted_hash(plan["secrets"])
    write_file(LAST_PASS, json.dumps(passed | {"host": _fingerprint(server, names, passed)}))


def standing_pass(server: Server, names: Names) -> Facts | None:
    """None for a host that is out of its gateway, since only a verification brings it back."""
    passed = read_json(LAST_PASS)
    if passed and not RelayState().is_out and passed["host"] == _fingerprint(server, names, passed):
        return {key: passed[key] for key in ("plan", "models", "secrets") if key in passed}
    return None


def files_read_at_start(server: Server, managed: list[Path]) -> list[Path]:
    if server.in_container:
        return managed
    release = Release.current()
    return [*read_unit().files, release.binary, release.libraries]


def _fingerprint(server: Server, names: Names, passed: Facts) -> str:
    unit = read_unit()
    release = Release.current()
    files = [*map(Path, passed["files"]), *files_read_at_start(server, []), *leftovers(release)]
    files += [RECORD.path, CHECKPOINT_INDEX.path, release.receipt.path]
    state = [
        [server.run_id, server.enabled, inspect_server(other_route(server.route)).in_use],
        [firewall_facts(), server.in_container or is_ready(Store(passed["store"]), unit.user)],
        [release.changed_file(), [names.digests(name) for name in passed["names"]]],
        # A driver may not survive a suspend, which shows only at the next load.
        [preloader_state(), read_text("/sys/power/suspend_stats/success")],
        {str(path): file_stamp(path) for path in files},
    ]
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()
