"""Which files in a store's folder are Ollama's. Any others are the user's, whatever they lie in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from .store import BLOB_NAME, SMALL_BLOB_BYTES, Store
from .system import read_json, read_text

# Keeps Ollama from removing an empty folder, in a place where it could not make that again.
PLACEHOLDER = ".ollama-deploy-keep"
# Finished files, downloads, uploads, and the temporary files of `create` and of a conversion.
_IN_BLOBS = re.compile(
    r"sha256[-:][0-9a-f]{64}(-partial(-\d+)?|-upload|\.tmp)?|compat-migrate-\d+\.gguf"
    r"|(sha256-|split-copy|projector-metadata|compat-tensors)\d+"
)
_IN_METADATA = re.compile(r"[0-9a-f]{64}|\.tmp$")
_NAME_PARTS = 4  # host, namespace, model and tag
_MOST_LINKS = 40  # as in the kernel


def own_folders(store: Store) -> list[Path]:
    return sorted(path for path in store.root.glob("*") if path.is_dir() and is_own_folder(path))


def is_own_folder(folder: Path) -> bool:
    if folder.name == "metadata":  # Anyone might have one. Ollama names its files by digest.
        names = {path.name for path in folder.glob("*")} - {PLACEHOLDER}
        return all(map(_IN_METADATA.search, names))
    return re.fullmatch(r"blobs|manifests(-v\d+)?", folder.name) is not None


def entries(top: Path) -> Iterator[Path]:
    """All that is under a folder, each folder after what it holds. No link in it is followed."""
    for folder, subfolders, files in os.walk(top, topdown=False):
        yield from (Path(folder, name) for name in (*files, *subfolders))


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def is_ollamas(path: Path, top: Path) -> bool:
    """For an entry of one of `own_folders`. A folder is Ollama's if all that it holds is."""
    depth = len(path.relative_to(top).parts)
    if is_folder(path):
        may_be = top.name.startswith("manifests") and depth < _NAME_PARTS
        return may_be and all(is_ollamas(inner, top) for inner in path.glob("*"))
    if top.name == "metadata" or path.name == PLACEHOLDER:
        return True
    if top.name == "blobs":
        return depth == 1 and _IN_BLOBS.fullmatch(path.name) is not None
    return depth == _NAME_PARTS and _is_manifest(path)


def _is_manifest(path: Path) -> bool:
    """From 0.40 it is a link to a blob."""
    if path.is_symlink() and BLOB_NAME.fullmatch(Path(os.readlink(path)).name):
        return True
    if not (path.is_file() and path.stat().st_size < SMALL_BLOB_BYTES):
        return False
    if content := read_json(path):
        return "application/vnd.ollama." in str(content)
    return read_text(path).startswith('{"schemaVersion":2,')  # It was cut short.


def strangers_in_blobs(store: Store) -> list[Path]:
    """An Ollama that prunes deletes these too."""
    top = store.root / "blobs"
    return sorted(path for path in top.glob("*") if not (is_folder(path) or is_ollamas(path, top)))


def outward_links(store: Store) -> dict[str, list[str]]:
    """By path in the store: each place outside it that the link leads through, and then its end."""
    tops, found = own_folders(store), {}
    roots = [store.root, store.root.resolve()]
    for path in (store.root, *tops, *(entry for top in tops for entry in entries(top))):
        if path.is_symlink() and path.exists():
            hops = _hops(path)
            if path == store.root or not all(any(map(h.is_relative_to, roots)) for h in hops):
                found[str(path.relative_to(store.root))] = list(map(str, hops))
    return found


def _hops(link: Path) -> list[Path]:
    hops = [link]
    while hops[-1].is_symlink() and len(hops) < _MOST_LINKS:
        hops.append(Path(os.path.normpath(hops[-1].parent.resolve() / os.readlink(hops[-1]))))
    return list(dict.fromkeys([*hops[1:], link.resolve()]))
