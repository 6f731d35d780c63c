"""What is known about a model before it is downloaded. Reading makes these; sizing uses them."""

from pydantic import Field

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.weights import Weights

Scalar = bool | int | float | str
Metadata = dict[str, Scalar | tuple[Scalar, ...]]


class Blob(Frozen):
    digest: str  # "sha256:" and the hex
    size_bytes: int


class Variant(Frozen):
    """One quant of a model: a tag in a registry, or a file."""

    tag: str  # what Ollama is asked to pull, or the file's path
    quant: str  # canonical, such as "Q4_K_M"
    metadata: Metadata  # the GGUF keys, without the tokenizer's
    vocab_size: int
    weights: Weights
    file_bytes: int  # the GGUF file, header included
    family: str  # Ollama's `model_family`, which decides the one-slot rule
    embedding: bool = False  # returns vectors, not text
    projector_bytes: int = 0  # a separate projector file
    draft: "Variant | None" = None  # a separate model for speculative decoding
    parameters: Metadata = Field(default_factory=dict)  # its own options, such as num_ctx
    requires: str | None = None  # the oldest Ollama that runs it
    runner: str | None = None  # the one it is published for, such as "llamacpp", if it names one
    manifest_digest: str | None = None  # bare hex, as /api/tags gives it
    blobs: tuple[Blob, ...] = ()  # all that a pull stores, apart from manifests
    insecure: bool = False  # its registry speaks plain HTTP
    approximate: bool = False  # its weights come from a size, not from its own tensor table

    @property
    def weights_id(self) -> str:
        """The digest of the GGUF file, or the tag where that is not known."""
        weights = max(self.blobs, key=lambda blob: blob.size_bytes, default=None)
        return weights.digest if weights else self.tag


class Blueprint(Frozen):
    """A `config.json`: a model's shape, with no weights to measure."""

    source: str
    metadata: Metadata  # the keys that its GGUF file would have
    vocab_size: int
    tied: bool  # the token table is also the output layer
    stored_as: str  # the format of the published weights
    multimodal: bool


class Description(Frozen):
    """A model as the user named it, with every quant of it that was found."""

    name: str
    variants: tuple[Variant, ...]  # the named tag comes first
    pinned_quant: str | None = None  # set when the name itself spells a quant
    sources: tuple[str, ...] = ()  # the tags of the variants that the user offered
    moved: tuple[str, ...] = ()  # tags that a host holds, and that the registry has since changed
    notes: tuple[str, ...] = ()
