"""What the survey reports of a store: from its server if one runs, else from blobs and ledger."""

from collections.abc import Sequence

from .names import Names
from .ownership import folders_in_use
from .store import Store, find_downloads
from .store_files import outward_links
from .system import Facts, HostError, file_stamp


def store_facts(store: Store, names: Names | None, to_show: Sequence[str] = ()) -> Facts:
    try:
        ledger, sizes = store.ledger, store.sizes()
    except HostError as error:  # It matters only if this store is the one to be used.
        return {**store.filesystem(), "refusal": str(error)}
    if names:
        store.note(names)
    shown = names.all() if names else {}
    # The ledger has the registry's digest for a tag whose manifest Ollama has since rewritten.
    tags = dict(shown)
    for name, tag in ledger.tags.items():
        if names.still_holds(name, tag) if names and name in names else store.has_all(tag["files"]):
            tags[name] = tag["digest"]
    remembered = {} if names else _remembered(store, to_show)
    tags = {name: ledger.shown[name]["digest"] for name in remembered} | tags
    others = shown.keys() - ledger.listed
    partial = [found.downloaded_bytes for found in find_downloads(store).values()]
    partial += [stamp[0] for stamp in map(file_stamp, store.uploads()) if stamp]
    return {
        **store.filesystem(),
        **(_shown(store, names, to_show) if names and to_show else {}),
        **({"shown": remembered} if remembered else {}),
        "real_paths": sorted({str(path.resolve()) for path in (store.root, store.root / "blobs")}),
        "links": outward_links(store),
        "blobs": sorted(sizes),
        "blob_bytes": sum(sizes.values()),
        "partial_bytes": sum(partial),
        "folders_in_use": folders_in_use(store),
        "tags": tags,
        "listed": sorted(ledger.listed),
        "irreplaceable_tags": [name for name in others if names and not names.is_replaceable(name)],
        "first_listed_by": {name: entry["release"] for name, entry in ledger.seen.items()},
    }


def _shown(store: Store, names: Names, wanted: Sequence[str]) -> Facts:
    """The spellings leave out served names and copies, which are no models of the user's."""
    ours = set(store.ledger.served).union(*map(names.converted_copies, names.lasting()))
    return {
        "shown": {name: store.show(names, name) for name in wanted if name in names},
        "spellings": sorted(map(names.spelling, names.lasting().keys() - ours)),
    }


def _remembered(store: Store, wanted: Sequence[str]) -> Facts:
    return {
        name: entry["model"] | {"is_remembered": True}
        for name, entry in store.ledger.shown.items()
        if name in wanted and store.has_all(file["digest"] for file in entry["model"]["files"])
    }
