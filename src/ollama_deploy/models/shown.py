"""Describe a model that a host holds, from what its server's `/api/show` says of it."""

import math
from collections import Counter
from typing import Any

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models import capabilities
from ollama_deploy.models.description import Blob, Metadata, Scalar, Tensor, Variant
from ollama_deploy.models.gguf import Header
from ollama_deploy.models.quants import known_quant
from ollama_deploy.models.tensor_types import TENSOR_TYPES
from ollama_deploy.models.variants import variant_from_header

# By ggml's name, which has no mix in it: Q4_K, where a file is Q4_K_M.
_TYPES = {row[0].removesuffix("_M"): row for row in TENSOR_TYPES.values() if row[0]}
_DRAFT_FILE_TOKENS = 4  # Ollama's, unless the Modelfile gives a number


class ShownFile(Blob):
    command: str  # in the Modelfile: FROM, ADAPTER or DRAFT. A second FROM is a projector.


class ShownModel(Frozen):
    spelling: str
    error: str | None = None  # why the server cannot show it; the rest is then empty
    is_remote: bool = False
    is_remembered: bool = False  # from the store's ledger, since no server runs
    details: dict[str, Any] = {}
    keys: dict[str, Any] = {}  # without the tokenizer's
    tensors: tuple[tuple[str, str, tuple[int, ...]], ...] = ()  # name, type and shape
    files: tuple[ShownFile, ...] = ()
    parameters: dict[str, Any] = {}
    renderer: str = ""
    capabilities: tuple[str, ...] = ()
    requires: str | None = None
    written: tuple[str, ...] = ()  # the `file` that a run made it from, if it still holds that


def describe_shown(shown: ShownModel) -> tuple[Variant, list[str]]:
    name = shown.spelling
    _require_gguf(shown)
    weights, *others = shown.files
    header = _header(shown, weights.size_bytes)
    quant = header.declared_quant or known_quant(shown.details.get("quantization_level", ""))
    variant = variant_from_header(header, name, quant, weights.size_bytes)
    sizes: Counter[str] = Counter()
    for file in others:
        sizes[file.command] += file.size_bytes
    total_bytes = variant.weights.total_bytes + sizes["ADAPTER"] + sizes["DRAFT"]
    notes = [f"{name} has a draft model, whose weights are counted, but not its cache."]
    implied = {"draft_num_predict": _DRAFT_FILE_TOKENS} if sizes["DRAFT"] else {}
    return variant.replace(
        weights=variant.weights.replace(total_bytes=total_bytes),
        projector_bytes=sizes["FROM"],
        family=shown.details.get("family") or variant.family,
        capabilities=capabilities.in_order(shown.capabilities) or variant.capabilities,
        parameters=_as_metadata(implied | shown.parameters),
        renderer=shown.renderer,
        requires=shown.requires,
        runner=shown.details.get("runner"),
        blobs=tuple(Blob(digest=file.digest, size_bytes=file.size_bytes) for file in shown.files),
    ), notes if sizes["DRAFT"] else []


def _require_gguf(shown: ShownModel) -> None:
    name = shown.spelling
    if shown.is_remote:
        raise BadInputError(
            f"{name} runs on another server, and has no weights on this host. Name one that has."
        )
    if shown.error:
        raise BadInputError(
            f"The host's Ollama lists {name}, but cannot read it: {shown.error}. Create it again."
        )
    if not (shown.files and shown.tensors):
        raise BadInputError(
            f"{name} is stored as {shown.details.get('format') or 'an unknown format'}, and only "
            "GGUF models can be sized. Create it from a GGUF file."
        )


def _header(shown: ShownModel, file_bytes: int) -> Header:
    """Ollama calls some types `unknown`, such as the IQ ones. Those share the rest of the file."""
    sized, unsized = [], {}
    elements_by_quant: Counter[str | None] = Counter()
    for name, kind, dimensions in shown.tensors:
        elements = math.prod(dimensions)
        if row := _TYPES.get(kind.removesuffix("_M")):
            quant, block_elements, block_bytes = row
            sized.append(Tensor(name, elements, -(-elements // block_elements) * block_bytes))
            elements_by_quant[quant] += elements
        else:
            unsized[name] = elements
    rest, among = file_bytes - sum(tensor.size_bytes for tensor in sized), sum(unsized.values())
    sized += [Tensor(name, count, rest * count // among) for name, count in unsized.items()]
    return Header(
        metadata=_as_metadata(shown.keys),
        token_count=0,  # which the token table's shape gives
        tensors=tuple(sized),
        commonest_quant=max(elements_by_quant, key=elements_by_quant.__getitem__, default=None),
        header_bytes=0,
        file_bytes=file_bytes,
    )


def _as_metadata(values: dict[str, Any]) -> Metadata:
    return {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in values.items()
        if isinstance(value, Scalar | list)
    }
