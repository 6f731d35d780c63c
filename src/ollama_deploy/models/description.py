"""What is known about a model before it is downloaded. Reading makes these; sizing uses them."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import Field

from ollama_deploy.frozen import Frozen
from ollama_deploy.models import capabilities
from ollama_deploy.models.shares import Makeup, Shares, has_output_layer

_INPUT_TABLES = ("token_embd", "per_layer_token_embd", "position_embd", "token_types", "value_embd")
_PROJECTOR_PARTS = ("v", "mm", "a")
_LEGACY_HEADS = ("qwen35", "qwen35moe")  # where Ollama drafts with `mtp.*` tensors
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
    largest_block_bytes: int = 0  # the same without the output layer, if that is known
    expert_parameters: int = 0  # of the routed experts
    trunk_parameters: int = 0  # of the layers without the head, if a tensor table shows them
    expert_bytes: int = 0  # the routed experts of the layers that every token passes through
    expert_layers: int = 0  # how many of those layers have any
    draft_head_bytes: int = 0  # the model's own layers for predicting several tokens at once
    active_parameters: int = 0  # those that a token uses, if the user states them


class Blob(Frozen):
    digest: str  # "sha256:" and the hex
    size_bytes: int


class LocalFile(Blob):
    path: str  # on the controller


class LocalModel(Frozen):
    """Where a model comes from that is in no registry."""

    kind: Literal["file", "stored"]
    digest: str = ""  # differs for other files
    written: tuple[str, ...] = ()  # the option `file`, as the inventory has it
    files: tuple[LocalFile, ...] = ()  # weights first; none if only the host still has them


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
    capabilities: tuple[str, ...] = ()  # in Ollama's words, from `capabilities.KNOWN`
    projector_bytes: int = 0  # a separate projector file
    draft: "Variant | None" = None  # a separate model for speculative decoding
    parameters: Metadata = Field(default_factory=dict)  # its own options, such as num_ctx
    requires: str | None = None  # the oldest Ollama that runs it
    runner: str | None = None  # the one it is published for, such as "llamacpp", if it names one
    renderer: str = ""  # the code in Ollama that its tag asks for in place of a template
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

    @property
    def trunk_layers(self) -> int:
        """Those that every token passes through: all but the prediction head."""
        return shape(self.metadata)[0]

    @property
    def lists_head(self) -> bool:
        """Its keys name a prediction head. Ollama's first Qwen3.5 files hold one without that."""
        return model_integer(self.metadata, "nextn_predict_layers") > 0

    @property
    def makeup(self) -> Makeup:
        """What another quant of this file would hold too."""
        weights = self.weights
        return Makeup(
            tied=bool(weights.tied_output_bytes or not weights.total_bytes),
            tower_bytes=weights.projector_bytes,
            legacy_head=weights.draft_head_bytes > 0 and not self.lists_head,
        )

    def resized(
        self, quant: str, size_bytes: int, parameters: int, tied: bool | None = None
    ) -> "Variant":
        """The same model in a file of this size, whose tensor table is not at hand."""
        makeup = self.makeup if tied is None else self.makeup._replace(tied=tied)
        return self.made_of(makeup, quant, size_bytes, parameters)

    def made_of(self, makeup: Makeup, quant: str, size_bytes: int, parameters: int) -> "Variant":
        shares = Shares(self.metadata, self.vocab_size, makeup)
        weights = Weights(**shares.of(quant, size_bytes, parameters))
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
            capabilities=capabilities.of_model(metadata, capabilities.Packaging()),
        )


class Description(Frozen):
    """A model as the user named it, with every quant of it that was found."""

    name: str
    variants: tuple[Variant, ...]  # the named tag comes first
    pinned_quant: str | None = None  # set when the name itself spells a quant
    sources: tuple[str, ...] = ()  # the tags of the variants that the user offered
    moved: tuple[str, ...] = ()  # tags that a host holds, and that the registry has since changed
    local: LocalModel | None = None
    agreed: tuple[str, ...] = ()  # if any, the only `weights_id`s that a plan may take
    notes: tuple[str, ...] = ()


def weights_from_tensors(tensors: Iterable[Tensor], metadata: Metadata) -> Weights:
    parts: Counter[str] = Counter()
    layers: Counter[str] = Counter()
    experts: Counter[str] = Counter()
    layer_parameters: Counter[str] = Counter()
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
            layer_parameters[rest.partition(".")[0]] += tensor.elements
    is_tied = has_output_layer(metadata) and not parts["output"]
    tied_output_bytes = parts["token_embd"] if is_tied else 0
    (first_head, _), blocks = shape(metadata), model_integer(metadata, "block_count")
    heads = {str(layer) for layer in range(max(first_head, 0), blocks)}
    legacy_head_bytes = parts["mtp"] if metadata.get("general.architecture") in _LEGACY_HEADS else 0
    return Weights(
        total_bytes=parts.total(),
        parameters=parameters,
        input_bytes=sum(parts[name] for name in _INPUT_TABLES),
        tied_output_bytes=tied_output_bytes,
        projector_bytes=sum(parts[name] for name in _PROJECTOR_PARTS),
        largest_layer_bytes=max(parts["output"], tied_output_bytes, *layers.values()),
        largest_block_bytes=max(layers.values(), default=0),
        expert_parameters=expert_parameters,
        trunk_parameters=sum(n for layer, n in layer_parameters.items() if layer not in heads),
        expert_bytes=sum(size for layer, size in experts.items() if layer not in heads),
        expert_layers=len(experts.keys() - heads),
        draft_head_bytes=legacy_head_bytes + sum(layers[layer] for layer in heads),
    )


def shape(metadata: Metadata) -> tuple[int, int]:
    """What quantizing cannot change. Some conversions keep a prediction head as extra layers."""
    layers = model_integer(metadata, "block_count")
    extra_layers = model_integer(metadata, "nextn_predict_layers")
    return layers - extra_layers, model_integer(metadata, "embedding_length")


def model_integer(metadata: Metadata, key: str, default: int = 0) -> int:
    """The value of `<architecture>.<key>`, or the default if it is not one whole number."""
    value = metadata.get(f"{metadata.get('general.architecture')}.{key}")
    return value if isinstance(value, int) else default
