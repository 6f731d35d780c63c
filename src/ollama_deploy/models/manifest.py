"""The documents that a registry keeps about a tag: its manifest, configuration and parameters."""

import hashlib
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Blob, Metadata, Scalar
from ollama_deploy.models.errors import RegistryError, ShardedError

_LAYER_TYPE_PREFIX = "application/vnd.ollama.image."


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


class _Parameters(Document):
    model_config = ConfigDict(extra="allow")
    kind = "set of parameters"


def parse_manifest(document: bytes, source: str) -> Manifest:
    digest = hashlib.sha256(document).hexdigest()
    return Manifest.parse(document, source).model_copy(update={"digest": digest})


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
