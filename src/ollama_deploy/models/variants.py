"""Turn a GGUF header into the Variant that sizing works from."""

from ollama_deploy.errors import BadInputError, ShardedError
from ollama_deploy.models.architectures import MAX_LAYERS
from ollama_deploy.models.description import Metadata, Variant, model_integer, weights_from_tensors
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.tensor_types import FILE_TYPES


def variant_from_header(header: Header, tag: str, quant: str | None, file_bytes: int) -> Variant:
    """With no quant to go by, the tensors name it. Converters write F16 unless told otherwise."""
    _require_whole_model(header.metadata, tag)
    return Variant.weightless(tag, header.metadata, _vocab_size(header)).replace(
        quant=quant or header.commonest_quant or "F16",
        weights=weights_from_tensors(header.tensors, header.metadata),
        file_bytes=max(file_bytes, header.file_bytes),
    )


def shape(metadata: Metadata) -> tuple[int, int]:
    """What quantizing cannot change. Some conversions keep a prediction head as extra layers."""
    layers = model_integer(metadata, "block_count")
    extra_layers = model_integer(metadata, "nextn_predict_layers")
    return layers - extra_layers, model_integer(metadata, "embedding_length")


def declared_quant(header: Header) -> str | None:
    file_type = header.metadata.get("general.file_type")
    return FILE_TYPES.get(file_type) if isinstance(file_type, int) else None


def missing_layers_note(header: Header, source: str) -> tuple[str, ...]:
    names = (tensor.name for tensor in header.tensors)
    listed = len({name.split(".")[1] for name in names if name.startswith("blk.")})
    layers, _ = shape(header.metadata)
    if listed >= layers:
        return ()
    return (
        f"{source} lists tensors for {listed} of its {layers} layers, so its weights are counted "
        "too small. The KV cache is not affected. For an estimate, add --params or --weights.",
    )


def missing_data_note(header: Header, source: str, file_bytes: int) -> tuple[str, ...]:
    if file_bytes >= header.file_bytes:
        return ()
    return (
        f"{source} is truncated after its header: it has {file_bytes:,} of "
        f"{header.file_bytes:,} bytes. It is sized from its tensor table, but cannot be loaded.",
    )


def _require_whole_model(metadata: Metadata, source: str) -> None:
    shards = metadata.get("split.count", 1)
    if isinstance(shards, int) and shards > 1:
        raise ShardedError(source)
    name = metadata.get("general.architecture")
    if not name or not isinstance(name, str):
        raise BadInputError(
            f"{source} has no 'general.architecture' key, so it is not a model that Ollama can "
            "load. Use another GGUF build."
        )
    kind = "mmproj" if name == "clip" else metadata.get("general.type")
    if kind in ("mmproj", "projector", "adapter"):
        part = "a LoRA adapter" if kind == "adapter" else "a vision projector"
        raise BadInputError(f"{source} is {part}, not a model. Name the model that it belongs to.")
    if (layers := model_integer(metadata, "block_count")) > MAX_LAYERS:
        raise BadInputError(
            f"{source} is corrupt: its header claims {layers:,} layers. "
            "Get a fresh copy of the file."
        )


def _vocab_size(header: Header) -> int:
    if stated := header.token_count or model_integer(header.metadata, "vocab_size"):
        return stated
    width = model_integer(header.metadata, "embedding_length")
    elements = sum(t.elements for t in header.tensors if t.name == "token_embd.weight")
    return elements // width if width else 0
