"""Sum a GGUF tensor table into the parts that the engine places differently."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ollama_deploy.frozen import Frozen

_INPUT_TABLES = ("token_embd", "per_layer_token_embd", "position_embd", "token_types", "value_embd")
_PROJECTOR_PARTS = ("v", "mm", "a")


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
    active_parameters: int = 0  # those that a token uses, if the user states them


def weights_from_tensors(tensors: Iterable[Tensor], metadata: Mapping[str, object]) -> Weights:
    parts: Counter[str] = Counter()
    layers: Counter[str] = Counter()
    parameters = expert_parameters = 0
    for tensor in tensors:
        part, _, rest = tensor.name.partition(".")
        parts[part] += tensor.size_bytes
        parameters += tensor.elements
        if "_exps." in rest:
            expert_parameters += tensor.elements
        if part == "blk":
            layers[rest.partition(".")[0]] += tensor.size_bytes
    # Encoders have no output layer, except that the engine gives EmbeddingGemma one unused.
    is_gemma = str(metadata.get("general.architecture")).startswith("gemma")
    has_output = is_gemma or model_integer(metadata, "attention.causal", default=1)
    tied_output_bytes = parts["token_embd"] if has_output and not parts["output"] else 0
    return Weights(
        total_bytes=parts.total(),
        parameters=parameters,
        input_bytes=sum(parts[name] for name in _INPUT_TABLES),
        tied_output_bytes=tied_output_bytes,
        projector_bytes=sum(parts[name] for name in _PROJECTOR_PARTS),
        largest_layer_bytes=max(parts["output"], tied_output_bytes, *layers.values()),
        expert_parameters=expert_parameters,
    )


def weights_from_size(
    size_bytes: int, parameters: int, vocab_size: int, metadata: Mapping[str, object]
) -> Weights:
    """For a model whose tensor table is not at hand.

    Only the table shows whether the output layer is tied, so this assumes the costlier case: it is.
    """
    table_elements = min(vocab_size * model_integer(metadata, "embedding_length"), parameters)
    table_bytes = size_bytes * table_elements // max(parameters, 1)
    layer_bytes = (size_bytes - table_bytes) // max(model_integer(metadata, "block_count"), 1)
    return Weights(
        total_bytes=size_bytes,
        parameters=parameters,
        input_bytes=table_bytes,
        tied_output_bytes=table_bytes,
        largest_layer_bytes=max(layer_bytes, table_bytes),
    )


def model_integer(metadata: Mapping[str, object], key: str, default: int = 0) -> int:
    """The value of `<architecture>.<key>`, or the default if it is not one whole number."""
    value = metadata.get(f"{metadata.get('general.architecture')}.{key}")
    return value if isinstance(value, int) else default
