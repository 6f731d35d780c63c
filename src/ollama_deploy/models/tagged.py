"""Make a Variant of one tag in a repository."""

from ollama_deploy.models import variants
from ollama_deploy.models.description import Metadata, Variant
from ollama_deploy.models.manifest import (
    Manifest,
    TagConfig,
    parse_config,
    parse_parameters,
    require_weights,
)
from ollama_deploy.models.quants import known_quant, split_quant
from ollama_deploy.models.repository import Repository
from ollama_deploy.models.weights import weights_from_size


def spelled_quant(tag: str) -> str | None:
    """The quant that a tag names. On Hugging Face a tag may be a file's name."""
    return split_quant(tag.removesuffix(".gguf"))[1]


def read_config(repository: Repository, manifest: Manifest) -> TagConfig:
    if manifest.config is None:
        return TagConfig()
    return parse_config(repository.document(manifest.config), repository.name.repository)


def read_variant(
    repository: Repository, tag: str, manifest: Manifest
) -> tuple[Variant, tuple[str, ...]]:
    """The exact description of a tag, from its header, and any notes on it."""
    name = str(repository.name.with_tag(tag))
    config = read_config(repository, manifest)
    weights = require_weights(manifest, config, name)
    header = repository.header(weights, name)
    quant = (
        spelled_quant(tag)
        or variants.declared_quant(header)
        or known_quant(config.file_type or "")
        or variants.apparent_quant(header)
    )
    variant = variants.variant_from_header(header, name, quant, weights.size)

    parameters: Metadata = {}
    for layer in manifest.layers_of("params"):
        parameters |= parse_parameters(repository.document(layer), name)
    draft = None
    for layer in manifest.layers_of("draft"):
        draft_header = repository.header(layer, f"the draft model of {name}")
        draft_quant = variants.declared_quant(draft_header) or variants.apparent_quant(draft_header)
        draft = variants.variant_from_header(draft_header, name, draft_quant, layer.size)

    notes = variants.missing_data_note(header, name, weights.size)
    if manifest.layers_of("adapter"):
        notes += (f"{name} has a LoRA adapter, whose memory is not counted.",)
    details = {
        "family": config.model_family or variant.family,
        "projector_bytes": manifest.projector_bytes,
        "draft": draft,
        "parameters": parameters,
        "requires": config.requires or None,
        "runner": manifest.runner,
        "manifest_digest": manifest.digest,
        "blobs": manifest.blobs,
        "insecure": repository.name.insecure,
    }
    return variant.model_copy(update=details), notes


def sketch_variant(like: Variant, name: str, quant: str, manifest: Manifest) -> Variant:
    """Another quant of a known model, from its manifest alone, which saves reading a header."""
    file_bytes = sum(layer.size for layer in manifest.layers_of("model"))
    details = {
        "tag": name,
        "quant": quant,
        "weights": weights_from_size(
            file_bytes, like.weights.parameters, like.vocab_size, like.metadata
        ),
        "file_bytes": file_bytes,
        "projector_bytes": manifest.projector_bytes,
        "runner": manifest.runner,
        "manifest_digest": manifest.digest,
        "blobs": manifest.blobs,
        "approximate": True,
    }
    return like.model_copy(update=details)
