"""What is known about a model before it is downloaded. Reading makes these; sizing uses them."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import Field

from ollama_deploy.frozen import Frozen

_INPUT_TABLES = ("token_embd", "per_layer_token_embd", "position_embd", "token_types", "value_embd")
_PROJECTOR_PARTS = ("v", "mm", "a")
Scalar = bool | int | float | str
Metadata = dict[str, Scalar | tuple[Scalar, ...]]


class Tensor(NamedTuple):
    name: str
    elements: int
    size_bytes: int


class Weights(Frozen):
    total_bytes: int
    parameters: int
    input_bytes: int = 0  # lookup tables, which stay in host memory
    tied_output_bytes: int = 0  # the token table's second copy, when it is also the output layer
    projector_bytes: int = 0  # vision and audio tensors inside the model's own file
    largest_layer_bytes: int = 0  # the most that cannot be divided between two GPUs
    expert_parameters: int = 0  # of the routed experts, if a tensor table shows them
    expert_bytes: int = 0  # the routed experts of the layers that every token passes through
    expert_layers: int = 0  # how many of those layers have any
    draft_head_bytes: int = 0  # the model's own layers for predicting several tokens at once
    active_parameters: int = 0  # those that a token uses, if the user states them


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
    capabilities: tuple[str, ...] = ()  # in Ollama's words: completion, tools, vision, thinking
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
    def architecture(self) -> str:
        return str(self.metadata.get("general.architecture"))

    @property
    def weights_id(self) -> str:
        """The digest of the GGUF file, or the tag where that is not known."""
        weights = max(self.blobs, key=lambda blob: blob.size_bytes, default=None)
        return weights.digest if weights else self.tag

    def resized(self, quant: str, size_bytes: int, parameters: int, tied: bool = True) -> "Variant":
        """The same model in a file of this size, whose tensor table is not at hand.

        Only the table shows whether the output layer is tied, so the default is the costlier case.
        """
        width = model_integer(self.metadata, "embedding_length")
        layers = max(model_integer(self.metadata, "block_count"), 1)
        table_bytes = size_bytes * min(self.vocab_size * width, parameters) // max(parameters, 1)
        weights = Weights(
            total_bytes=size_bytes,
            parameters=parameters,
            input_bytes=table_bytes,
            tied_output_bytes=table_bytes if tied else 0,
            largest_layer_bytes=max((size_bytes - table_bytes) // layers, table_bytes),
        )
        return self.replace(quant=quant, weights=weights, file_bytes=size_bytes, approximate=True)

    @classmethod
    def weightless(cls, tag: str, metadata: Metadata, vocab_size: int) -> "Variant":
        """All that a model's keys say. The caller adds the quant and the weights."""
        architecture = str(metadata["general.architecture"])
        return cls(
            tag=tag,
            quant="",
            metadata=metadata,
            vocab_size=vocab_size,
            weights=Weights(total_bytes=0, parameters=0),
            file_bytes=0,
            family=architecture,
            embedding=f"{architecture}.pooling_type" in metadata,  # whatever its value, in Ollama
        )


class Description(Frozen):
    """A model as the user named it, with every quant of it that was found."""

    name: str
    variants: tuple[Variant, ...]  # the named tag comes first
    pinned_quant: str | None = None  # set when the name itself spells a quant
    sources: tuple[str, ...] = ()  # the tags of the variants that the user offered
    moved: tuple[str, ...] = ()  # tags that a host holds, and that the registry has since changed
    notes: tuple[str, ...] = ()


def weights_from_tensors(tensors: Iterable[Tensor], metadata: Metadata) -> Weights:
    parts: Counter[str] = Counter()
    layers: Counter[str] = Counter()
    experts: Counter[str] = Counter()
    parameters = expert_parameters = 0
    for tensor in tensors:
        part, _, rest = tensor.name.partition(".")
        parts[part] += tensor.size_bytes
        parameters += tensor.elements
        if "_exps." in rest:
            expert_parameters += tensor.elements
            if part == "blk":
                experts[rest.partition(".")[0]] += tensor.size_bytes
        if part == "blk":
            layers[rest.partition(".")[0]] += tensor.size_bytes
    # Encoders have no output layer, except that the engine gives EmbeddingGemma one unused.
    is_gemma = str(metadata.get("general.architecture")).startswith("gemma")
    has_output = is_gemma or model_integer(metadata, "attention.causal", default=1)
    tied_output_bytes = parts["token_embd"] if has_output and not parts["output"] else 0
    blocks = model_integer(metadata, "block_count")
    first_head = blocks - model_integer(metadata, "nextn_predict_layers")
    heads = {str(layer) for layer in range(max(first_head, 0), blocks)}
    return Weights(
        total_bytes=parts.total(),
        parameters=parameters,
        input_bytes=sum(parts[name] for name in _INPUT_TABLES),
        tied_output_bytes=tied_output_bytes,
        projector_bytes=sum(parts[name] for name in _PROJECTOR_PARTS),
        largest_layer_bytes=max(parts["output"], tied_output_bytes, *layers.values()),
        expert_parameters=expert_parameters,
        expert_bytes=sum(size for layer, size in experts.items() if layer not in heads),
        expert_layers=len(experts.keys() - heads),
        draft_head_bytes=parts["mtp"] + sum(layers[layer] for layer in heads),
    )


def model_integer(metadata: Metadata, key: str, default: int = 0) -> int:
    """The value of `<architecture>.<key>`, or the default if it is not one whole number."""
    value = metadata.get(f"{metadata.get('general.architecture')}.{key}")
    return value if isinstance(value, int) else default
