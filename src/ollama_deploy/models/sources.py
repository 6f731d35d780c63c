"""Add the sources that a user offers to a model's own quants."""

from collections.abc import Sequence

from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.names import ModelName
from ollama_deploy.models.quants import bits_per_weight
from ollama_deploy.models.variants import shape
from ollama_deploy.models.weights import weights_from_size


def with_sources(model: Description, sources: Sequence[Description]) -> Description:
    """Of two descriptions of one tag, an exact one wins."""
    named = model.variants[0]
    variants = {variant.tag.lower(): variant for variant in model.variants}
    notes = [note for part in (model, *sources) for note in part.notes]
    offered = [source.variants[0] for source in sources]
    for variant in offered:
        if variants.setdefault(variant.tag.lower(), variant).approximate:
            variants[variant.tag.lower()] = variant
        if shape(variant.metadata) != shape(named.metadata):
            notes.append(
                f"The source {variant.tag} differs from {named.tag} in the number or width of its "
                "layers, so it seems to be another model. If it is, remove it from the sources."
            )
    return model.model_copy(
        update={
            "variants": tuple(variants.values()),
            "sources": tuple(dict.fromkeys(variants[each.tag.lower()].tag for each in offered)),
            "moved": tuple(tag for part in (model, *sources) for tag in part.moved),
            "notes": tuple(dict.fromkeys(notes)),
        }
    )


def guess_source(model: Description, name: ModelName, quant: str) -> Description:
    """A source that cannot be read offline: the same model, at the bits that its tag spells."""
    like = model.variants[0]
    parameters = like.weights.parameters
    size_bytes = int(parameters * bits_per_weight(quant) / 8)
    variant = Variant(
        tag=str(name),
        quant=quant,
        metadata=like.metadata,
        vocab_size=like.vocab_size,
        weights=weights_from_size(size_bytes, parameters, like.vocab_size, like.metadata),
        file_bytes=size_bytes,
        family=like.family,
        embedding=like.embedding,
        projector_bytes=like.projector_bytes + like.weights.projector_bytes,
        insecure=name.insecure,
        approximate=True,
    )
    note = f"{name} cannot be read offline, so it is sized as {like.tag} would be at {quant}."
    return Description(name=str(name), variants=(variant,), notes=(note,))
