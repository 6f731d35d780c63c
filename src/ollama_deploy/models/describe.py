"""Describe models from the best source at hand: a file, a registry, the cache or the catalogue."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.models import catalogue
from ollama_deploy.models.address import locate
from ollama_deploy.models.cache import Cache
from ollama_deploy.models.description import Description
from ollama_deploy.models.errors import RegistryError
from ollama_deploy.models.files import describe_file
from ollama_deploy.models.holdings import NOTHING_HELD, Holdings
from ollama_deploy.models.names import ModelName, is_file
from ollama_deploy.models.quants import parse_quant
from ollama_deploy.models.release import Release
from ollama_deploy.models.repository import NotCachedError, Repository
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.models.search import QuantSearch
from ollama_deploy.models.sources import guess_source, with_sources
from ollama_deploy.models.tagged import spelled_quant
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

if TYPE_CHECKING:
    from ollama_deploy.models.transport import Transport

_CONCURRENT_REQUESTS = 16


class _Question(NamedTuple):
    name: str
    wanted: tuple[str, ...] | None  # the quants asked for: empty for the usual, None for no search


@dataclass(frozen=True)
class _Network:
    http: "Transport"
    pool: Executor


def describe_models(
    requests: Sequence[ModelRequest],
    *,
    registry: str | None = None,
    offline: bool = False,
    stored: Holdings = NOTHING_HELD,
    ollama_version: str = DEFAULT_OLLAMA_VERSION,
) -> tuple[Description, ...]:
    """Each requested model, with the other quants found for it and then its `sources`.

    `registry` is the URL of a mirror that replaces the default host.
    `ollama_version` is the release that will pull, since releases may get different files.
    """
    release = Release.parse(ollama_version)
    models = [_Question(ask.name, tuple(map(parse_quant, ask.quant))) for ask in requests]
    sources = {text: _Question(text, None) for ask in requests for text in ask.sources}
    unseen = {
        text
        for text in sources
        if offline and _is_known_by_name_only(text, registry, stored, release)
    }
    questions = list(
        dict.fromkeys([*models, *(q for q in sources.values() if q.name not in unseen)])
    )
    answers = dict(
        zip(questions, _answer(questions, registry, offline, stored, release), strict=True)
    )
    return tuple(
        with_sources(
            answers[model],
            [
                guess_source(answers[model], locate(text, registry))
                if text in unseen
                else answers[sources[text]]
                for text in request.sources
            ],
        )
        for model, request in zip(models, requests, strict=True)
    )


def describe_model(
    name: str,
    *,
    registry: str | None = None,
    offline: bool = False,
    ollama_version: str = DEFAULT_OLLAMA_VERSION,
) -> Description:
    """One tag or file, with no search for other quants."""
    release = Release.parse(ollama_version)
    return _answer([_Question(name, None)], registry, offline, NOTHING_HELD, release)[0]


def _answer(
    questions: Sequence[_Question],
    registry: str | None,
    offline: bool,
    stored: Holdings,
    release: Release,
) -> list[Description]:
    # Every name is checked before anything is asked of a registry.
    names = {text: locate(text, registry) for text, _ in questions if not is_file(text)}

    def answer(question: _Question, network: _Network | None = None) -> Description:
        text, wanted = question
        if text not in names:
            return describe_file(text)
        if network:
            description = _describe_online(names[text], wanted, stored, release, network)
        else:
            description = _describe_offline(names[text], wanted, stored, release)
        return description.model_copy(update={"name": text})

    if offline or not names:
        return [answer(question) for question in questions]
    # Models wait on their requests, so the two cannot share a pool.
    with _connect(release) as network, ThreadPoolExecutor(_CONCURRENT_REQUESTS) as models:
        return list(models.map(lambda question: answer(question, network), questions))


@contextmanager
def _connect(release: Release) -> Iterator[_Network]:
    from ollama_deploy.models.transport import Transport  # slow to import, and unused offline

    with (
        closing(Transport(release.user_agent)) as http,
        ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool,
    ):
        yield _Network(http, pool)


def _describe_online(
    name: ModelName,
    wanted: Sequence[str] | None,
    stored: Holdings,
    release: Release,
    network: _Network,
) -> Description:
    from ollama_deploy.models.registry import Registry  # slow to import, and unused offline

    repository = Repository(name, Cache(), release)
    has_fallback = repository.was_described(name.tag)
    repository.connect(
        Registry(network.http, name, release, has_fallback=has_fallback), network.pool
    )
    try:
        description = QuantSearch(repository, stored).describe(wanted)
    except RegistryError as error:
        cached = _from_cache(name, wanted, stored, release)
        if fallback := cached or catalogue.describe(name, wanted):
            source = "its last answers, from the cache" if cached else "the offline catalogue"
            note = f"{name}: the registry failed, so this uses {source}. {error}"
            return fallback.model_copy(update={"notes": (note, *fallback.notes)})
        suggestion = catalogue.suggest(name) if name.in_library else ""
        raise RegistryError(f"Cannot describe {name}: {error}{suggestion}") from None
    repository.save()
    return description


def _describe_offline(
    name: ModelName, wanted: Sequence[str] | None, stored: Holdings, release: Release
) -> Description:
    cached = _from_cache(name, wanted, stored, release)
    if description := cached or catalogue.describe(name, wanted):
        return description
    raise BadInputError(
        f"{name} is not in the offline catalogue or the cache. Check the name, or let the "
        f"registry be asked.{catalogue.suggest(name) if name.in_library else ''}"
    )


def _is_known_by_name_only(
    text: str, registry: str | None, stored: Holdings, release: Release
) -> bool:
    if is_file(text):
        return False
    name = locate(text, registry)
    is_known = _from_cache(name, None, stored, release) or catalogue.describe(name, None)
    return not is_known and spelled_quant(name.tag) is not None


def _from_cache(
    name: ModelName, wanted: Sequence[str] | None, stored: Holdings, release: Release
) -> Description | None:
    repository = Repository(name, Cache(), release)
    if not repository.was_described(name.tag):
        return None
    try:
        return QuantSearch(repository, stored).describe(wanted)
    except (NotCachedError, BadInputError):
        return None  # a tag that was bad then may be good now
