"""What a deployed server serves now. The core's deploy/as_served.py matches it with the record."""

from . import processes
from .last_pass import LAST_PASS
from .names import Names, full_name
from .server import Server
from .speeds import last_speeds
from .store import Store
from .system import Facts, read_json

TIMERS = ("OLLAMA_KEEP_ALIVE", "OLLAMA_LOAD_TIMEOUT")


def served_facts(server: Server, names: Names, record: Facts) -> Facts:
    ledger, environment = Store(record["store"]).ledger, processes.environment(server.pid)
    return {
        "record": record,
        "version": names.release,
        "timers": {name: environment.get(name, "") for name in TIMERS},
        # Every name that a plan has served, since a run deletes the old ones only if asked to.
        "served": {
            name: _describe(names, name, ledger.served.get(name, {}))
            for name in ledger.served or ledger.listed
            if names.versions(name)
        },
        "weights": {
            name: sorted(names.weights(name) or ledger.tags.get(name, {}).get("files", ()))
            for name in ledger.listed
        },
        "last_passed": read_json(LAST_PASS).get("names", []),
        "speeds": {full_name(n): speed["tokens_per_second"] for n, speed in last_speeds().items()},
    }


def _describe(names: Names, name: str, made: Facts) -> Facts:
    contents, row = names.versions(name)[0], names.row(name)
    return {
        "spelling": row["name"],
        "size_bytes": row["size"],
        "modified_at": row["modified_at"],
        "weights": sorted(names.weights(name)),
        "parents": sorted(names.parents(name)),
        "tag": made.get("tag"),
        "parameters": contents.parameter_values(),
        "family": contents.family,
        "capabilities": names.capabilities(name),
    }
