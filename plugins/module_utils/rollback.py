"""Copies of the names that a run may replace, kept by the server until the run ends.

A copy shares its files with the original, so it takes no room, and it keeps Ollama from removing
those files. The checkpoint's index says which copy belongs to which name.
"""

from collections.abc import Iterable

from .layout import CHECKPOINT_INDEX
from .names import COPY_PREFIX, Names
from .system import Facts, read_json, write_json


def save_names(names: Names, wanted: Iterable[str]) -> None:
    """Without a checkpoint there is nothing to go back to. A name's first copy is the one kept."""
    if not (index := read_json(CHECKPOINT_INDEX)):
        return
    saved = index.setdefault("names", {})
    for name in wanted:
        if name in names and name not in saved:
            saved[name] = {"as": names.spelling(name), "copy": COPY_PREFIX + names.all()[name][:16]}
            names.copy(name, saved[name]["copy"])
            write_json(CHECKPOINT_INDEX, index)


def replaced_names(names: Names, index: Facts) -> list[Facts]:
    return [
        saved
        for name, saved in index.get("names", {}).items()
        if saved["copy"] in names and names.digests(saved["copy"]) != names.digests(name)
    ]


def restore_names(names: Names, index: Facts) -> None:
    for saved in replaced_names(names, index):
        names.copy(saved["copy"], saved["as"])


def discard_copies(names: Names, *, free_files: bool) -> bool:
    """Returns whether files were freed. Only a server that sees every name may judge them."""
    lasting = {digest: name for name, digest in names.lasting().items()}
    freed = False
    for copy, digest in names.all().items():
        if not copy.startswith(COPY_PREFIX) or not lasting:
            continue
        if digest not in lasting and free_files:
            freed = True
        elif digest not in lasting:
            # Overwriting a name frees nothing, and nor does deleting a duplicate.
            names.copy(next(iter(lasting.values())), copy)
        names.delete(copy)
    return freed
