"""Describe the GGUF files on the controller that a host is to be sent."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.models import cache, capabilities, projectors
from ollama_deploy.models.description import Blob, Description, LocalFile, LocalModel
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.variants import describe_header, read_file_header

_MOST_LISTED = 10


class NoSuchFileError(BadInputError):
    """The host may still hold what it was sent."""


class _Gguf(NamedTuple):
    path: Path  # its links are not followed, since a cache names their targets by digest
    header: Header


def describe_files(
    written: str | tuple[str, ...], tag: str, folders: Sequence[str], show: Callable[[str], None]
) -> Description:
    """Of the model that a host makes from them under `tag`. A list names every file."""
    listed = (written,) if isinstance(written, str) else written
    found = [_read_whole(find_file(text, folders)) for text in listed]
    weights, *others = sorted(found, key=lambda gguf: projectors.is_projector(gguf.header))
    described = describe_header(weights.header, weights.path, tag)
    variant, notes = described.variants[0], list(described.notes)
    for other in others:
        projectors.require_match(*weights, *other)
    if isinstance(written, str) and not (variant.weights.projector_bytes or variant.embedding):
        beside, remarks = projectors.find_beside(*weights)
        others, notes = [_read_whole(beside)] if beside else [], notes + remarks

    files = tuple(_identify(gguf.path, show) for gguf in (weights, *others))
    packaging = capabilities.Packaging(
        weights.header.chat_template, projectors=[other.header.metadata for other in others]
    )
    is_old_format = variant.weights.projector_bytes or variant.makeup.legacy_head
    variant = variant.replace(
        tag=tag,
        runner=None if is_old_format else "llamacpp",
        capabilities=capabilities.of_model(variant.metadata, packaging),
        projector_bytes=sum(file.size_bytes for file in files[1:]),
        blobs=tuple(Blob(digest=file.digest, size_bytes=file.size_bytes) for file in files),
        # There is no manifest yet, so the host's ledger knows the tag by this.
        manifest_digest=hashlib.sha256(" ".join(f.digest for f in files).encode()).hexdigest(),
    )
    local = LocalModel(kind="file", digest=variant.manifest_digest, written=listed, files=files)
    origin = f"{tag} is made from {' and '.join(file.path for file in files)}."
    return Description(name=tag, variants=(variant,), local=local, notes=(origin, *notes))


def find_file(text: str, folders: Sequence[str]) -> Path:
    """A relative path must lead to one file, from whichever of the folders it is taken."""
    path = os.path.expanduser(os.path.expandvars(text))
    joined = (Path(folder, path) for folder in folders or ["."])
    places = list(dict.fromkeys(Path(os.path.realpath(each.parent), each.name) for each in joined))
    found = {os.path.realpath(place): place for place in reversed(places) if os.path.exists(place)}
    if len(found) > 1:
        raise BadInputError(
            f"'{text}' could be {' or '.join(map(str, reversed(found.values())))}, which are "
            "different files. Give its full path."
        )
    if found:
        return found.popitem()[1]
    if link := next(filter(os.path.islink, places), None):
        raise NoSuchFileError(f"{link} is a link to {os.readlink(link)}, which does not exist.")
    neighbours = (other.name for place in places for other in place.parent.glob("*.gguf"))
    raise NoSuchFileError(
        f"There is no file '{text}' on this machine: looked for {', '.join(map(str, places))}."
        + did_you_mean(places[0].name, neighbours)
    )


def _read_whole(path: Path) -> _Gguf:
    if path.is_dir():
        inside = ", ".join(sorted(found.name for found in path.glob("*.gguf"))[:_MOST_LISTED])
        remedy = "Convert its model to GGUF with llama.cpp's convert_hf_to_gguf.py, and name that."
        raise BadInputError(
            f"{path} is a folder, and a host is sent GGUF files. "
            + (f"Name one of those in it: {inside}." if inside else remedy)
        )
    header, size_bytes = read_file_header(path), path.stat().st_size
    if (parts := header.metadata.get("split.count", 1)) not in (0, 1):
        raise BadInputError(
            f"{path} is one of {parts} parts of a split GGUF, and `file` takes whole files. Join "
            "them with `llama-gguf-split --merge FIRST-PART WHOLE.gguf`, and name that file."
        )
    if size_bytes < header.file_bytes:
        raise BadInputError(
            f"{path} is truncated: it has {size_bytes:,} of the {header.file_bytes:,} bytes that "
            "its header lists. Let its download finish, or get it again."
        )
    return _Gguf(path, header)


def _identify(path: Path, show: Callable[[str], None]) -> LocalFile:
    """A file is hashed once for as long as it stays as it is."""

    def stamp() -> tuple[int, ...]:
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def hash_file() -> bytes:
        show(f"taking the digest of {path} ({before[0] / 1e9:.2f} GB), which is then remembered")
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if stamp() != before:
            raise BadInputError(f"{path} is being written to. Run again when that has ended.")
        return digest.encode()

    before = stamp()
    digest = cache.get_or_fetch("files", f"{path.resolve()} {before}", hash_file).decode()
    return LocalFile(path=str(path), digest=f"sha256:{digest}", size_bytes=before[0])
