"""Manifest lists: a tag with one manifest for each runner, of which Ollama pulls one.

The rules were read from `manifest/manifest.go` and `server/images.go` of Ollama 0.40.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from ollama_deploy.models.errors import UnusableListError
from ollama_deploy.models.manifest import Document, Manifest, parse_manifest, runner_name

LISTS_SINCE = (0, 40, 0)  # the first Ollama that reads them
LIST_TYPE = "application/vnd.ollama.manifest.list.v2+json"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"

# In Ollama's order on Linux. After these it would take "mlx", which has no GGUF file to size.
_RUNNERS = ("llamacpp", "ggml")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_OMITTED_IF_EMPTY = ("from", "name", "runner", "format")


class _InlineLayer(Document):
    media_type: str = Field(default="", alias="mediaType")
    digest: str = ""
    size: int = 0
    origin: str = Field(default="", alias="from")
    name: str = ""


class _ListEntry(Document):
    """Usually a reference to a manifest by its digest. It may hold the manifest itself.

    The fields here and in a layer are in the order in which Ollama encodes them.
    """

    schema_version: int = Field(default=0, alias="schemaVersion")
    media_type: str = Field(default="", alias="mediaType")
    digest: Annotated[str, Field(pattern=r"^(sha256[:-][0-9a-fA-F]{64})?$")] = ""
    config: _InlineLayer | None = None
    layers: tuple[_InlineLayer, ...] | None = None
    spelled_runner: str | None = Field(default=None, alias="runner")
    format: str | None = None

    @property
    def runner(self) -> str | None:
        return runner_name(self.spelled_runner)


class _List(Document):
    kind = "manifest list"
    manifests: tuple[_ListEntry, ...] | None = None


def is_list(document: bytes) -> bool:
    """Ollama goes by the document's own type, whatever the reply's Content-Type."""
    try:
        return bool(json.loads(document)["mediaType"] == LIST_TYPE)
    except (ValueError, LookupError, TypeError):
        return False


def read_list(document: bytes, source: str, read_child: Callable[[str], bytes]) -> Manifest:
    """The manifest that Ollama pulls on Linux. `read_child` takes a digest in bare hex."""
    entries = _List.parse(document, source).manifests or ()
    # Even one that is not chosen: the pull would succeed, and then the model could not be opened.
    if any(entry.media_type == LIST_TYPE for entry in entries):
        raise _nested(source)

    entry = _choose(entries, source)
    inline = _inline_document(entry)
    digest = entry.digest[len("sha256:") :].lower()
    if inline is None and not digest:
        raise _List.malformed(source)
    # The pull fetches the child by its digest, even if the list holds a copy.
    child = read_child(digest or hashlib.sha256(inline or b"").hexdigest())
    if is_list(child):
        raise _nested(source)
    manifest = parse_manifest(child, source)
    if inline and parse_manifest(inline, source).blobs != manifest.blobs:
        raise _List.malformed(source)  # Ollama would pull the one, and run the other
    runner = entry.runner if inline else manifest.runner or entry.runner
    return manifest.model_copy(update={"runner": runner})


def _choose(entries: tuple[_ListEntry, ...], source: str) -> _ListEntry:
    readable = [entry for entry in entries if entry.media_type in ("", MANIFEST_TYPE)]
    for runner in _RUNNERS:
        for entry in readable:
            if entry.runner == runner:
                return entry
    offered = ", ".join(dict.fromkeys(entry.runner for entry in readable if entry.runner))
    raise UnusableListError(
        f"{source} {f'is published only for {offered}' if offered else 'names no runner'}, and a "
        f"deployment needs a build for Ollama's {' or '.join(_RUNNERS)} runner. "
        "Choose a GGUF tag, such as one ending in q4_K_M."
    )


def _inline_document(entry: _ListEntry) -> bytes | None:
    """An inline manifest, byte for byte as Ollama encodes it to get a digest that is not given."""
    config = entry.config or _InlineLayer()
    if not config.digest and not entry.layers:
        return None
    fields = _without_empty(entry.model_dump(by_alias=True, exclude={"digest"}))
    fields["config"] = _without_empty(config.model_dump(by_alias=True))
    fields["layers"] = fields["layers"] and list(map(_without_empty, fields["layers"]))
    text = json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
    return text.translate(_GO_ESCAPES).encode()


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value or key not in _OMITTED_IF_EMPTY}


def _nested(source: str) -> UnusableListError:
    return UnusableListError(
        f"{source} is a list of manifests that holds another list, and Ollama reads only one "
        "level. Choose another tag, or ask its publisher to push it again."
    )
