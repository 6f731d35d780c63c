"""The popular library models, described approximately and with no network."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from typing import Any, NotRequired, TypedDict

from ollama_deploy.models import tags
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.names import DEFAULT_NAMESPACE, ModelName
from ollama_deploy.models.quants import bits_per_weight, split_quant
from ollama_deploy.tables import DATA

PATH = DATA / "catalogue.json"


class Listing(TypedDict):
    quant: str
    size_bytes: int
    weights_id: str  # equal for tags that hold the same weights
    context_length: NotRequired[int]  # where it differs from the entry's
    projector_bytes: NotRequired[int]


class CatalogueEntry(TypedDict):
    """One size of one model."""

    model: str
    listed: str  # the date of the tags
    parameters: int
    vocab_size: int
    sources: list[str]
    note: NotRequired[str]
    metadata: dict[str, Any]
    tags: dict[str, Listing]


@cache
def entries() -> list[CatalogueEntry]:
    # Left unvalidated, for speed: a test checks every entry.
    models: list[CatalogueEntry] = json.loads(PATH.read_bytes())["models"]
    return models


def describe(name: ModelName, wanted: Sequence[str] | None) -> Description | None:
    """The quants that a search of the registry would find, or None for a tag not listed."""
    located = _locate(name) if name.in_library else None
    if located is None:
        return None
    entry, tag = located
    named, pinned = entry["tags"][tag]["quant"], split_quant(tag)[1]

    found: dict[str, str] = {}
    if wanted is not None and not pinned:
        stems, probed = stems_of_tag(name), tags.quants_to_probe(wanted)
        for other in entry["tags"]:
            stem, quant = split_quant(other)
            if quant and quant != named and quant in probed and stem in stems:
                found.setdefault(quant, other)
    candidates = tags.candidate_quants({named, *found}, wanted or ())
    others = [
        found[quant]
        for quant in sorted(found, key=bits_per_weight)
        if quant in candidates or tags.may_suggest(quant, wanted or ())
    ]
    return Description(
        name=str(name),
        variants=tuple(_variant(entry, each) for each in (tag, *others)),
        pinned_quant=pinned,
        notes=(f"{name} is approximate: it is from the offline catalogue of {entry['listed']}.",),
    )


def tags_of(name: ModelName) -> list[str]:
    """Every listed tag of a model. A mirror's copy of it is likely to have the same."""
    return [tag for entry in _entries_of(name) for tag in entry["tags"]]


def stems_of_tag(name: ModelName) -> list[str]:
    """The stems of the listed tags that hold the same weights as this one."""
    located = _locate(name)
    if located is None:
        return []
    entry, tag = located
    weights_id = entry["tags"][tag]["weights_id"]
    return tags.stems_of(
        other for other, listing in entry["tags"].items() if listing["weights_id"] == weights_id
    )


def suggest(name: ModelName) -> str:
    """A sentence that names the listed model or tag nearest to a name, or nothing."""
    if name.namespace.lower() != DEFAULT_NAMESPACE or _locate(name):
        return ""
    if listed := tags_of(name):
        short = [tag for tag in listed if not split_quant(tag)[1]]
        for tag in get_close_matches(name.tag.lower(), listed, n=1):
            return f" Did you mean '{name.with_tag(tag)}'?"
        return f" Known tags of {name.model}: {', '.join(short)}."
    # The model's name alone is compared, or a shared tag would make unlike names seem close.
    for model in get_close_matches(name.model.lower(), [e["model"] for e in entries()], n=1):
        meant = replace(name, model=model)
        return f" Did you mean '{meant if _locate(meant) else meant.repository}'?"
    return ""


def _entries_of(name: ModelName) -> Iterator[CatalogueEntry]:
    return (entry for entry in entries() if entry["model"] == name.model.lower())


def _locate(name: ModelName) -> tuple[CatalogueEntry, str] | None:
    for entry in _entries_of(name):
        for tag in entry["tags"]:
            if tag.lower() == name.tag.lower():
                return entry, tag
    return None


def _variant(entry: CatalogueEntry, tag: str) -> Variant:
    listing = entry["tags"][tag]
    metadata = dict(entry["metadata"])  # validation turns its lists into tuples
    if "context_length" in listing:
        metadata[f"{metadata['general.architecture']}.context_length"] = listing["context_length"]
    variant = Variant.weightless(f"{entry['model']}:{tag}", metadata, entry["vocab_size"])
    variant = variant.resized(listing["quant"], listing["size_bytes"], entry["parameters"])
    return variant.replace(projector_bytes=listing.get("projector_bytes", 0))
