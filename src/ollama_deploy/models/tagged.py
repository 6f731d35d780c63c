"""Make a Variant of one tag in a repository."""

from ollama_deploy.models.description import Metadata, Variant
from ollama_deploy.models.manifest import Manifest, parse_parameters, require_weights
from ollama_deploy.models.quants import known_quant, spelled_quant
from ollama_deploy.models.repository import Repository
from ollama_deploy.models.variants import declared_quant, missing_data_note, variant_from_header
from ollama_deploy.models.weights import weights_from_size


def read_variant(
    repository: Repository, tag: str, manifest: Manifest
) -> tuple[Variant, tuple[str, ...]]:
    """The exact description of a tag, from its header, and any notes on it."""
    name = str(repository.name.with_tag(tag))
    config = repository.config(manifest)
    weights = require_weights(manifest, config, name)
    header = repository.header(weights, name)
    quant = spelled_quant(tag) or declared_quant(header) or known_quant(config.file_type or "")
    variant = variant_from_header(header, name, quant, weights.size)

    parameters: Metadata = {}
    for layer in manifest.layers_of("params"):
        parameters |= parse_parameters(repository.document(layer), name)
    draft = None
    for layer in manifest.layers_of("draft"):
        draft_header = repository.header(layer, f"the draft model of {name}")
        draft = variant_from_header(draft_header, name, declared_quant(draft_header), layer.size)

    notes = missing_data_note(header, name, weights.size)
    if manifest.layers_of("adapter"):
        notes += (f"{name} has a LoRA adapter, whose memory is not counted.",)
    details = {
        "family": config.model_family or variant.family,
        "draft": draft,
        "parameters": parameters,
        "requires": config.requires or None,
        "insecure": repository.name.insecure,
    }
    return variant.model_copy(update=details | _from_manifest(manifest)), notes


def sketch_variant(like: Variant, name: str, quant: str, manifest: Manifest) -> Variant:
    """Another quant of a known model, from its manifest alone, which saves reading a header."""
    file_bytes = sum(layer.size for layer in manifest.layers_of("model"))
    weights = weights_from_size(file_bytes, like.weights.parameters, like.vocab_size, like.metadata)
    details = {"tag": name, "quant": quant, "weights": weights, "file_bytes": file_bytes}
    return like.model_copy(update=details | _from_manifest(manifest) | {"approximate": True})


def _from_manifest(manifest: Manifest) -> dict[str, object]:
    return {
        "projector_bytes": manifest.projector_bytes,
        "runner": manifest.runner,
        "manifest_digest": manifest.digest,
        "blobs": manifest.blobs,
    }
