"""One client's settings for a fleet: which model is its default, and what may go wrong."""

import shlex
from collections.abc import Iterator, Sequence

from ollama_deploy.clients.formats import Hosted, ca_files, one_ca_file
from ollama_deploy.clients.known import KnownClient
from ollama_deploy.clients.offer import Offer
from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.sizing.search import WORKING_CONTEXT
from ollama_deploy.units import format_tokens
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION, parse_version

_CONTAINER_NOTE = (
    "In a container, 127.0.0.1 is the container itself, so this one shares its host's network. "
    "With Docker Desktop, remove network_mode and HOST, publish 127.0.0.1:8080:8080, and write "
    "host.docker.internal for the server's address."
)


class Advice(Frozen):
    name: str
    title: str
    format: str
    where: str
    text: str | None = None  # None if nothing that is served suits this client
    hosts: tuple[str, ...] = ()  # that the text names
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def advise(client: KnownClient, offers: Sequence[Offer], wanted: str | None = None) -> Advice:
    """`wanted` is the served name to make the default."""
    blank = Advice(name=client.name, title=client.title, format=client.format, where=client.where)
    served = [Hosted(offer, model) for offer in offers for model in offer.models]
    usable = [one for one in served if one.model.chats or (client.embeds and one.model.embeds)]
    if not usable:
        warning = f"{client.title} needs a chat model. Add one to ollama_models, and run site.yml."
        return blank.replace(warnings=(warning,) if served else ())
    if wanted is not None:
        _require_served(wanted, [model.name for _, model in served if model.chats])
    usable.sort(key=lambda one: _unfitness(client, one, wanted))
    named = usable[:1] if client.takes_one_model else usable
    return blank.replace(
        text=client.render(usable),
        hosts=tuple(dict.fromkeys(offer.host for offer, _ in named)),
        notes=(*_notes(client, usable), *_gateway_notes(client, named)),
        warnings=tuple(dict.fromkeys(text for one in named for text in _warnings(client, one))),
    )


def _require_served(wanted: str, names: Sequence[str]) -> None:
    if _spelling(wanted) not in map(_spelling, names):
        raise BadInputError(
            f"--model: no chat model is served as '{wanted}'.{did_you_mean(wanted, names)} "
            f"Served: {', '.join(dict.fromkeys(names)) or 'none'}."
        )


def _spelling(name: str) -> str:
    return name.strip().lower().removesuffix(":latest")


def _unfitness(client: KnownClient, hosted: Hosted, wanted: str | None) -> tuple[bool, ...]:
    """Among equals, the inventory's order stands."""
    offer, model = hosted
    return (
        not model.chats,
        wanted is not None and _spelling(model.name) != _spelling(wanted),
        _lacks_api(client, offer),
        client.is_agent and "tools" not in model.capabilities,
        client.is_agent and model.context < WORKING_CONTEXT and model.chats,
    )


def _lacks_api(client: KnownClient, offer: Offer) -> bool:
    """A build from source calls itself 0.0.0."""
    needed = parse_version(client.needs.since) if client.needs else (0, 0, 0)
    return (0, 0, 0) < parse_version(offer.version) < needed


def _warnings(client: KnownClient, hosted: Hosted) -> Iterator[str]:
    offer, model = hosted
    if client.needs and _lacks_api(client, offer):
        yield (
            f"{offer.label} runs Ollama {offer.version}, and {client.title} needs "
            f"{client.needs.path}, which came with {client.needs.since}. Set ollama_version to "
            f"{DEFAULT_OLLAMA_VERSION}, and run site.yml."
        )
    if not (client.is_agent and model.chats):
        return
    if "tools" not in model.capabilities:
        yield (
            f"{model.name} on {offer.label} cannot call tools, which an agent needs to read and "
            "edit files. `ollama-deploy models --tools` lists models that can."
        )
    if model.context < WORKING_CONTEXT:
        yield (
            f"{model.name} on {offer.label} has a context of {format_tokens(model.context)} "
            f"tokens, and an agent needs {format_tokens(WORKING_CONTEXT)}. Raise its `context`, or "
            "choose a model that leaves room for that."
        )


def _notes(client: KnownClient, usable: Sequence[Hosted]) -> Iterator[str]:
    if client.name == "open-webui" and any(offer.endpoint.is_loopback for offer, _ in usable):
        yield _CONTAINER_NOTE
    others = [f"{model.name} on {offer.label}" for offer, model in usable[1:] if model.chats]
    if client.takes_one_model and others:
        yield (
            f"This is for {usable[0].model.name} on {usable[0].offer.label}. With --model or "
            f"--limit, choose another: {', '.join(others)}."
        )


def _gateway_notes(client: KnownClient, named: Sequence[Hosted]) -> Iterator[str]:
    if client.key_note and any(offer.is_gateway for offer, _ in named):
        yield client.key_note
    if client.trust_note and (ca_file := one_ca_file(named)):
        if len(files := ca_files(named)) > 1:
            yield f"It takes one file of authorities: cat {shlex.join(files)} > {ca_file}"
        yield client.trust_note.format(ca_file=shlex.quote(ca_file))
    mixed = [model.name for _, model in named if model.chats and not model.is_uniform]
    if client.name == "continue" and mixed:
        yield (
            f"The hosts of {', '.join(mixed)} differ in context or keep-alive, or were not all "
            "read. So this has the provider `openai`, which sends neither and reloads no model."
        )
