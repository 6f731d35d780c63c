"""What uses the room in a store."""

from collections.abc import Collection, Mapping
from typing import Any

from ollama_deploy.survey import StoreFacts
from ollama_deploy.units import MIB

SMALL_BYTES = MIB  # The API does not name a model's templates, parameters and licences.
KINDS = ("planned", "own", "dropped", "stranded", "other")  # A shared blob counts for the first.


def disk_use(
    store: StoreFacts,
    sizes: Mapping[str, int],
    names: Mapping[str, Any] | None,
    planned: Collection[str],
    *,
    sees_every_name: bool,
) -> dict[str, int | None]:
    """A blob is stranded only if no name can be using it. None if no server tells."""
    totals = {"total_bytes": sum(sizes.values()) + store.partial_bytes}
    totals |= {"unfinished_bytes": store.partial_bytes, "free_bytes": store.free_bytes}
    if names is None:
        return {**dict.fromkeys(f"{kind}_bytes" for kind in KINDS), **totals}
    planned = {
        *planned,
        *(copy for name in planned for copy in names.get(name, {}).get("copies", ())),
    }
    users: dict[str, set[str]] = {digest: set() for digest in sizes}
    is_whole = sees_every_name
    for name, found in names.items():
        files = {digest for version in found["files"] for digest in version} & sizes.keys()
        is_whole &= found["size_bytes"] - sum(sizes[file] for file in files) < SMALL_BYTES
        for file in files:
            users[file].add(
                "planned" if name in planned else "dropped" if found["is_ours"] else "own"
            )
    used = dict.fromkeys(KINDS, 0) | {"stranded": store.partial_bytes}
    for digest, size in sizes.items():
        unused = "stranded" if is_whole and size >= SMALL_BYTES else "other"
        used[next((kind for kind in KINDS if kind in users[digest]), unused)] += size
    return {**{f"{kind}_bytes": size for kind, size in used.items()}, **totals}
