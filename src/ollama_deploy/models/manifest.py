"""The documents that a registry keeps about a tag: its manifest, configuration and parameters.

A tag may instead be a list with one manifest for each runner, of which Ollama pulls one. The rules
for lists were read from `manifest/manifest.go` and `server/images.go` of Ollama 0.40.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from ollama_deploy.errors import BadInputError, RegistryError, ShardedError, UnusableListError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Blob, Metadata, Scalar

_LAYER_TYPE_PREFIX = "application/vnd.ollama.image."
LISTS_SINCE = (0, 40, 0)  # the first Ollama that reads lists
LIST_TYPE = "application/vnd.ollama.manifest.list.v2+json"
MANIFEST_TYPE = "application/vnd.docker.distribution.manifest.v2+json"

# In Ollama's order on Linux. After these it would take "mlx", which has no GGUF file to size.
_RUNNERS = ("llamacpp", "ggml")
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_OMITTED_IF_EMPTY = ("from", "name", "runner", "format")


def runner_name(text: str | None) -> str | None:
    """Ollama ignores its case, and spaces around it."""
    return (text or "").strip().lower() or None


class Document(Frozen):
    model_config = ConfigDict(extra="ignore")
    kind: ClassVar[str]  # what a message calls it

    @classmethod
    def parse(cls, document: bytes, source: str) -> Self:
        try:
            return cls.model_validate_json(document)
        except ValidationError as error:
            raise cls.malformed(source) from error

    @classmethod
    def malformed(cls, source: str) -> RegistryError:
        return RegistryError(
            f"The registry's answer for {source} is not a valid {cls.kind}. Check that the address "
            "is a model registry's, and that no proxy or login page answers in its place."
        )


class Layer(Document):
    media_type: str = Field(default="", alias="mediaType")
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    size: Annotated[int, Field(ge=0)]


class Manifest(Document):
    kind = "manifest"
    config: Layer | None = None
    layers: tuple[Layer, ...] | None  # null for a cloud model
    runner: Annotated[str | None, AfterValidator(runner_name)] = None
    digest: str = ""  # of the document's bytes, in bare hex, as Ollama reports it

    @classmethod
    def parse(cls, document: bytes, source: str) -> Self:
        return super().parse(document, source).replace(digest=hashlib.sha256(document).hexdigest())

    def layers_of(self, kind: str) -> list[Layer]:
        return [
            layer for layer in self.layers or () if layer.media_type == _LAYER_TYPE_PREFIX + kind
        ]

    @property
    def weights(self) -> Layer | None:
        """The GGUF file, if the tag has exactly one and is not for MLX."""
        files = self.layers_of("model")
        return files[0] if len(files) == 1 and self.runner != "mlx" else None

    @property
    def weights_digest(self) -> str | None:
        return self.weights.digest if self.weights else None

    @property
    def blobs(self) -> tuple[Blob, ...]:
        sizes = {layer.digest: layer.size for layer in (*(self.layers or ()), self.config) if layer}
        return tuple(Blob(digest=digest, size_bytes=size) for digest, size in sizes.items())

    @property
    def projector_bytes(self) -> int:
        return sum(layer.size for layer in self.layers_of("projector"))


class TagConfig(Document):
    kind = "configuration"
    model_family: str | None = None
    model_type: str | None = None  # the parameter count, such as "8.0B"
    file_type: str | None = None
    requires: str | None = None
    remote_host: str | None = None
    renderer: str | None = None
    parser: str | None = None
    capabilities: tuple[str, ...] | None = None


class _Parameters(Document):
    model_config = ConfigDict(extra="allow")
    kind = "set of parameters"


def parse_parameters(document: bytes, source: str) -> Metadata:
    parameters: Metadata = {}
    for key, value in _Parameters.parse(document, source):
        if isinstance(value, Scalar):
            parameters[key] = value
        elif isinstance(value, list) and all(isinstance(item, Scalar) for item in value):
            parameters[key] = tuple(value)
    return parameters


def require_weights(manifest: Manifest, config: TagConfig, source: str) -> Layer:
    if manifest.weights:
        return manifest.weights
    if len(manifest.layers_of("model")) > 1:
        raise ShardedError(source)
    if config.remote_host:
        problem = "is a cloud model: it runs on another server and has no weights to deploy"
    elif manifest.layers_of("tensor"):
        problem = "holds only safetensors weights, which are for Ollama's MLX engine"
    elif manifest.runner == "mlx":
        problem = "is published for Ollama's MLX engine"
    else:
        problem = "has no model layer, so it is not a model that Ollama can run"
    raise BadInputError(f"{source} {problem}. Choose a GGUF tag, such as one ending in q4_K_M.")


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


def resolve(document: bytes, source: str, read_child: Callable[[str], bytes]) -> Manifest:
    """The manifest that Ollama pulls on Linux. `read_child` takes a digest in bare hex."""
    if not is_list(document):
        return Manifest.parse(document, source)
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
    manifest = Manifest.parse(child, source)
    if inline and Manifest.parse(inline, source).blobs != manifest.blobs:
        raise _List.malformed(source)  # Ollama would pull the one, and run the other
    runner = entry.runner if inline else manifest.runner or entry.runner
    return manifest.replace(runner=runner)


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
