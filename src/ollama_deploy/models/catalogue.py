"""The popular library models, described approximately and with no network."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import product
from typing import Any, Literal, NotRequired, TypedDict

from ollama_deploy.models import heads, tags
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.names import DEFAULT_NAMESPACE, DEFAULT_TAG, ModelName
from ollama_deploy.models.quants import bits_per_weight, split_quant
from ollama_deploy.models.shares import Makeup, Shares
from ollama_deploy.tables import DATA

PATH = DATA / "catalogue.json"


class Traits(TypedDict, total=False):
    """What the tags of an entry usually have. Each tag states where it differs."""

    capabilities: list[str]
    tied: bool  # this and the next two are as in `Makeup`
    tower_bytes: int
    wide_tables: bool
    head: Literal["listed", "legacy", "none"]  # whether the file's keys name its prediction head
    projector_bytes: int
    context_length: int
    draft_num_predict: int


class Listing(Traits):
    quant: str
    size_bytes: int  # of the GGUF file, without a separate projector
    weights_id: str  # equal for tags that hold the same weights


class CatalogueEntry(TypedDict):
    """One size of one model."""

    model: str
    listed: str  # the date of the tags
    parameters: int  # of the text model, without a prediction head
    vocab_size: int
    sources: list[str]
    note: NotRequired[str]
    metadata: dict[str, Any]  # without a prediction head
    usual: Traits
    tags: dict[str, Listing]


@cache
def entries() -> list[CatalogueEntry]:
    # Left unvalidated, for speed: a test checks every entry.
    models: list[CatalogueEntry] = json.loads(PATH.read_bytes())["models"]
    return models


def listed_names() -> list[str]:
    """A name for each entry: the shortest that gives a size, and that pins no quant if one does."""

    def rank(tag: str) -> tuple[bool, bool, bool, int]:
        is_size = re.match(r"e?\d+(\.\d+)?[bm]\b", tag)
        return bool(split_quant(tag)[1]), not is_size, tag != DEFAULT_TAG, len(tag)

    return [f"{entry['model']}:{min(entry['tags'], key=rank)}" for entry in entries()]


def describe(name: ModelName, wanted: Sequence[str] | None) -> Description | None:
    """The quants that a search of the registry would find, or None for a tag not listed."""
    located = _locate(name) if name.in_library else None
    if located is None:
        return None
    entry, tag = located
    named, pinned = _variant(entry, tag), split_quant(name.tag)[1]

    others: list[str] = []
    if wanted is not None and not pinned:
        stems = stems_of_tag(name)
        found = _by_quant(entry, stems, set(tags.quants_to_probe(wanted)) - {named.quant})
        candidates = tags.candidate_quants({named.quant, *found}, wanted)
        others = [
            other
            for quant, other in found.items()
            if quant in candidates or tags.may_suggest(quant, wanted)
        ]
        if heads.may_gain_head(named):
            others += _by_quant(entry, heads.marked_stems(stems), wanted or candidates).values()
    return Description(
        name=str(name),
        variants=(named, *(_variant(entry, other) for other in others)),
        pinned_quant=pinned,
        notes=(f"{name} is approximate: it is from the offline catalogue of {entry['listed']}.",),
    )


def _by_quant(entry: CatalogueEntry, stems: list[str], quants: Collection[str]) -> dict[str, str]:
    """The tags of these quants, narrowest first, each under the first stem that has it."""
    listed = {split_quant(tag): tag for tag in entry["tags"]}
    found: dict[str, str] = {}
    by_width = sorted(quants, key=lambda quant: (bits_per_weight(quant), quant))
    for quant, stem in product(by_width, stems):
        if tag := listed.get((stem, quant)):
            found.setdefault(quant, tag)
    return found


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
    for spelling, entry in product((name.tag, heads.spelled_out(name.tag)), _entries_of(name)):
        for tag in entry["tags"]:
            if spelling and tag.lower() == spelling.lower():
                return entry, tag
    return None


def _variant(entry: CatalogueEntry, tag: str) -> Variant:
    listing = entry["tags"][tag]
    traits: Traits = {**entry["usual"], **listing}  # type: ignore[typeddict-unknown-key]
    metadata = dict(entry["metadata"])  # validation turns its lists into tuples
    architecture = metadata["general.architecture"]
    if "context_length" in traits:
        metadata[f"{architecture}.context_length"] = traits["context_length"]
    if traits.get("head") == "listed":
        metadata[f"{architecture}.block_count"] += 1
        metadata[f"{architecture}.nextn_predict_layers"] = 1
    makeup = Makeup(
        tied=traits["tied"],
        tower_bytes=traits.get("tower_bytes", 0),
        legacy_head=traits.get("head") == "legacy",
        wide_tables=traits.get("wide_tables", False),
    )
    drafted = traits.get("draft_num_predict")
    variant = Variant.weightless(f"{entry['model']}:{tag}", metadata, entry["vocab_size"]).replace(
        capabilities=tuple(traits["capabilities"]),
        projector_bytes=traits.get("projector_bytes", 0),
        parameters={"draft_num_predict": drafted} if drafted else {},
    )
    shares = Shares(variant.metadata, variant.vocab_size, makeup)
    parameters = shares.with_extras(entry["parameters"])
    return variant.made_of(makeup, listing["quant"], listing["size_bytes"], parameters)
