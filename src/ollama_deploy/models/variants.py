"""Turn a registry's tag, or a file on this machine, into the Variant that sizing works from."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ollama_deploy.errors import BadInputError, DeployError, ShardedError, did_you_mean
from ollama_deploy.models import capabilities
from ollama_deploy.models.architectures import MAX_LAYERS
from ollama_deploy.models.capabilities import Packaging
from ollama_deploy.models.description import (
    Description,
    Metadata,
    Variant,
    model_integer,
    shape,
    weights_from_tensors,
)
from ollama_deploy.models.gguf import Header, read_header
from ollama_deploy.models.manifest import Manifest, TagConfig, parse_parameters, require_weights
from ollama_deploy.models.quants import known_quant, nominal_bits, spelled_quant, split_quant
from ollama_deploy.models.repository import Repository


def describe_file(name: str) -> Description:
    path = Path(os.path.expanduser(name.strip()))
    return describe_header(read_file_header(path), path, name)


def read_file_header(path: Path) -> Header:
    try:
        if not path.is_file():
            raise _not_a_file(path)
        with path.open("rb") as file:
            return read_header(file.read, str(path))
    except OSError as error:
        raise BadInputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its permissions."
        ) from error


def describe_header(header: Header, path: Path, name: str) -> Description:
    status = path.stat()
    # The header wins over a name that contradicts it; only a name can tell Q4_K_XL from Q4_K_M.
    declared, spelled = header.declared_quant, split_quant(path.stem)[1]
    if declared and spelled and nominal_bits(declared) != nominal_bits(spelled):
        spelled = None

    variant = variant_from_header(header, str(path), spelled or declared, status.st_size)
    notes = tuple(_file_notes(header, path, status))
    return Description(name=name, variants=(variant,), pinned_quant=spelled, notes=notes)


def _not_a_file(path: Path) -> BadInputError:
    if path.exists():
        return BadInputError(
            f"{path} is not a regular file. Give the path of one GGUF file or config.json."
        )
    neighbours = (neighbour.name for neighbour in path.parent.glob("*.gguf"))
    return BadInputError(
        f"There is no file {path}. Check the path.{did_you_mean(path.name, neighbours)}"
    )


def read_variant(repository: Repository, tag: str, manifest: Manifest) -> tuple[Variant, list[str]]:
    """The exact description of a tag, from its header, and any notes on it."""
    name = str(repository.name.with_tag(tag))
    config = repository.config(manifest)
    weights = require_weights(manifest, config, name)
    header = repository.header(weights, name)
    quant = spelled_quant(tag) or header.declared_quant or known_quant(config.file_type or "")
    variant = variant_from_header(header, name, quant, weights.size)

    parameters: Metadata = {}
    for layer in manifest.layers_of("params"):
        parameters |= parse_parameters(repository.document(layer), name)
    draft = None
    for layer in manifest.layers_of("draft"):
        draft_header = repository.header(layer, f"the draft model of {name}")
        draft = variant_from_header(draft_header, name, draft_header.declared_quant, layer.size)

    notes = []
    if weights.size < header.file_bytes:
        notes.append(_truncation_note(header, name, weights.size))
    if manifest.layers_of("adapter"):
        notes.append(f"{name} has a LoRA adapter, whose memory is not counted.")
    variant = variant.replace(
        family=config.model_family or variant.family,
        renderer=config.renderer or "",
        capabilities=capabilities.of_model(
            header.metadata, _packaging(repository, manifest, config, name)
        ),
        draft=draft,
        parameters=parameters,
        requires=config.requires or None,
        insecure=repository.name.insecure,
    )
    return _with_manifest(variant, manifest), notes


def _packaging(
    repository: Repository, manifest: Manifest, config: TagConfig, name: str
) -> Packaging:
    """No size depends on these, so one that cannot be read or was not cached is left out."""
    chat_template, go_template, projectors = "", None, []
    if manifest.weights and not (config.renderer or config.parser):
        with suppress(DeployError):
            chat_template = repository.chat_template(manifest.weights, name)
    for layer in manifest.layers_of("template"):
        with suppress(DeployError):
            go_template = repository.document(layer).decode(errors="replace")
    for layer in manifest.layers_of("projector"):
        keys: Metadata = {}
        with suppress(DeployError):
            keys = repository.header(layer, f"the projector of {name}").metadata
        projectors.append(keys)
    return Packaging(
        chat_template=chat_template,
        go_template=go_template,
        renderer=config.renderer or "",
        parser=config.parser or "",
        family=config.model_family or "",
        declared=config.capabilities or (),
        projectors=projectors,
    )


def sketch_variant(like: Variant, name: str, quant: str, manifest: Manifest) -> Variant:
    """Another quant of a known model, from its manifest alone, which saves reading a header."""
    file_bytes = sum(layer.size for layer in manifest.layers_of("model"))
    makeup, parameters = like.makeup, like.weights.parameters
    if manifest.projector_bytes:  # the tower is not in this file
        makeup, parameters = makeup._replace(tower_bytes=0), parameters - makeup.tower_bytes // 2
    variant = like.made_of(makeup, quant, file_bytes, parameters)
    return _with_manifest(variant, manifest).replace(tag=name)


def _with_manifest(variant: Variant, manifest: Manifest) -> Variant:
    return variant.replace(
        projector_bytes=manifest.projector_bytes,
        runner=manifest.runner,
        manifest_digest=manifest.digest,
        blobs=manifest.blobs,
    )


def variant_from_header(header: Header, tag: str, quant: str | None, file_bytes: int) -> Variant:
    """With no quant to go by, the tensors name it. Converters write F16 unless told otherwise."""
    _require_whole_model(header.metadata, tag)
    return Variant.weightless(tag, header.metadata, _vocab_size(header)).replace(
        quant=quant or header.commonest_quant or "F16",
        weights=weights_from_tensors(header.tensors, header.metadata),
        file_bytes=max(file_bytes, header.file_bytes),
        capabilities=capabilities.of_model(header.metadata, Packaging(header.chat_template)),
    )


def _file_notes(header: Header, path: Path, status: os.stat_result) -> Iterator[str]:
    allocated_bytes = status.st_blocks * 512
    if status.st_size < header.file_bytes:
        yield _truncation_note(header, str(path), status.st_size)
    elif allocated_bytes < (header.file_bytes - header.header_bytes) // 2:
        yield (
            f"{path} is a sparse file, and most of its tensor data seems to be absent. "
            "It is sized from its tensor table."
        )
    names = (tensor.name for tensor in header.tensors)
    listed = len({name.split(".")[1] for name in names if name.startswith("blk.")})
    layers, _ = shape(header.metadata)
    if listed < layers:
        yield (
            f"{path} lists tensors for {listed} of its {layers} layers, so its weights are counted "
            "too small. The KV cache is not affected. For an estimate, add --params or --weights."
        )


def _truncation_note(header: Header, source: str, file_bytes: int) -> str:
    return (
        f"{source} is truncated after its header: it has {file_bytes:,} of "
        f"{header.file_bytes:,} bytes. It is sized from its tensor table, but cannot be loaded."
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
