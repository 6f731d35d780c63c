"""Describe models from the best source at hand: a file, a registry, the cache or the catalogue."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ollama_deploy.errors import BadInputError, RegistryError
from ollama_deploy.models import cache, catalogue, heads
from ollama_deploy.models.description import Description, Variant, shape
from ollama_deploy.models.holdings import NOTHING_HELD, Holdings
from ollama_deploy.models.names import ModelName, is_file, locate
from ollama_deploy.models.quants import bits_per_weight, parse_quant, spelled_quant
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.models.shares import Makeup
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION, Version, parse_version

if TYPE_CHECKING:
    from ollama_deploy.models.transport import Transport

_CONCURRENT_MODELS = 16


class _Lookup(NamedTuple):
    text: str  # as the user wrote it
    wanted: tuple[str, ...] | None = None  # quants: empty for the usual ones, None for no search


def describe_models(
    requests: Sequence[ModelRequest],
    *,
    registry: str | None = None,
    offline: bool = False,
    stored: Holdings = NOTHING_HELD,
    ollama_version: str = DEFAULT_OLLAMA_VERSION,
    search: bool = True,
) -> tuple[Description, ...]:
    """Each requested model, with the other quants that a search finds and then its `sources`.

    `registry` is the URL of a mirror that replaces the default host.
    `ollama_version` is the release that will pull, since releases may get different files.
    """
    version = parse_version(ollama_version)
    models = [
        _Lookup(ask.name, tuple(map(parse_quant, ask.quant)) if search else None)
        for ask in requests
    ]
    sources = [_Lookup(text) for ask in requests for text in ask.sources]
    lookups = dict.fromkeys(models + sources)
    # Every name is checked before anything is asked of a registry.
    names = {text: locate(text, registry) for text, _ in lookups if not is_file(text)}

    def look_up(lookup: _Lookup, http: "Transport | None" = None) -> Description | None:
        if lookup.text not in names:
            from ollama_deploy.models.variants import describe_file

            return describe_file(lookup.text)
        return _describe_name(names[lookup.text], lookup.wanted, stored, version, http)

    if offline or not names:
        found = {lookup: look_up(lookup) for lookup in lookups}
    else:
        # Slow to import, and unused offline.
        from concurrent.futures import ThreadPoolExecutor

        from ollama_deploy.models.transport import Transport

        # Models wait on their requests, so the two cannot share a pool.
        with closing(Transport(version)) as http, ThreadPoolExecutor(_CONCURRENT_MODELS) as pool:
            found = dict(zip(lookups, pool.map(partial(look_up, http=http), lookups), strict=True))

    def result(lookup: _Lookup, source_of: Description | None = None) -> Description:
        if description := found[lookup]:
            return description.replace(name=lookup.text)
        name = names[lookup.text]
        if source_of and (quant := spelled_quant(name.tag)):
            return _guess_source(source_of, name, quant)
        raise BadInputError(
            f"{name} is not in the offline catalogue or the cache. Check the name, or run "
            f"without --offline.{catalogue.suggest(name) if name.in_library else ''}"
        )

    return tuple(
        _with_sources(model, [result(_Lookup(text), source_of=model) for text in ask.sources])
        for model, ask in zip(map(result, models), requests, strict=True)
    )


def describe_model(name: str, **options: Any) -> Description:
    """One tag or file, with no search for other quants. It takes `describe_models`'s options."""
    return describe_models([ModelRequest(name=name)], search=False, **options)[0]


def _describe_name(
    name: ModelName,
    wanted: Sequence[str] | None,
    stored: Holdings,
    version: Version,
    http: "Transport | None",
) -> Description | None:
    """From the registry, or else the cache, or else the catalogue. None only when offline."""
    if http is None and cache.is_empty():
        return catalogue.describe(name, wanted)
    # These take longer to import than the catalogue takes to answer.
    from ollama_deploy.models.repository import NotCachedError, Repository
    from ollama_deploy.models.search import QuantSearch

    failure = None
    if http:
        try:
            return QuantSearch(Repository(name, version, http), stored).describe(wanted)
        except RegistryError as error:
            failure = error
    cached, recorded = None, Repository(name, version)
    if recorded.was_described:
        with suppress(NotCachedError, BadInputError):  # a tag that was bad then may be good now
            cached = QuantSearch(recorded, stored).describe(wanted)
    description = cached or catalogue.describe(name, wanted)
    if failure is None:
        return description
    if description is None:
        suggestion = catalogue.suggest(name) if name.in_library else ""
        raise RegistryError(f"Cannot describe {name}: {failure}{suggestion}")
    source = "its last answers, from the cache" if cached else "the offline catalogue"
    note = f"{name}: the registry failed, so this uses {source}. {failure}"
    return description.replace(notes=(note, *description.notes))


def config_path(name: str) -> Path | None:
    """The JSON file that a MODEL names, itself or by its folder."""
    if not (is_file(name) or name.endswith("/")):  # a shell completes a folder's name so
        return None
    path = Path(os.path.expanduser(name.strip()))
    if path.suffix.lower() == ".json":
        return path
    return path / "config.json" if os.path.isfile(path / "config.json") else None


def _with_sources(model: Description, sources: Sequence[Description]) -> Description:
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
    return model.replace(
        variants=tuple(variants.values()),
        sources=tuple(dict.fromkeys(variants[each.tag.lower()].tag for each in offered)),
        moved=tuple(tag for part in (model, *sources) for tag in part.moved),
        notes=tuple(dict.fromkeys(notes)),
    )


def _guess_source(model: Description, name: ModelName, quant: str) -> Description:
    """A source that cannot be read offline: the same model, at the bits that its tag spells."""
    headed = (each for each in model.variants if each.lists_head and heads.is_marked(str(name)))
    like = next(headed, model.variants[0])
    # Other converters put the tower in a file of its own, and write no legacy head.
    weights = like.weights
    parameters = weights.parameters - weights.projector_bytes // 2
    variant = Variant.weightless(str(name), like.metadata, like.vocab_size).replace(
        family=like.family,
        capabilities=like.capabilities,
        projector_bytes=like.projector_bytes + weights.projector_bytes,
        insecure=name.insecure,
    )
    size_bytes = int(parameters * bits_per_weight(quant) / 8)
    variant = variant.made_of(Makeup(tied=like.makeup.tied), quant, size_bytes, parameters)
    note = f"{name} cannot be read offline, so it is sized as {like.tag} would be at {quant}."
    return Description(name=str(name), variants=(variant,), notes=(note,))
