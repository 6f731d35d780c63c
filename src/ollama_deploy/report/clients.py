"""What is said beside a client's settings, and of a server's address at the end of a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ollama_deploy.clients.address import entrance_notes, entrances
from ollama_deploy.clients.advice import Advice
from ollama_deploy.clients.offer import Offer
from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.inventory.bind import Bind
from ollama_deploy.report.plain import wrapped
from ollama_deploy.ssh.login import forward_command
from ollama_deploy.units import format_tokens

CLIENTS_HINT = "Settings for your clients: ollama-deploy clients -i INVENTORY"


def host_lines(offers: Iterable[Offer]) -> Iterator[str]:
    """Never wrapped, since some hold a command to paste."""
    for offer in offers:
        yield from offer.endpoint.notes


def advice_lines(advice: Advice) -> list[str]:
    warnings = [f"Warning: {warning}" for warning in advice.warnings]
    return wrapped([advice.where] if advice.text else [], advice.notes) + wrapped(warnings)


def every_client_lines(offers: Sequence[Offer], advices: Sequence[Advice]) -> Iterator[str]:
    for offer in (offer for offer in offers if offer.models):
        yield f"{offer.label}: Ollama {offer.version} at {offer.endpoint.url}"
        for model in offer.models:
            abilities = ", ".join(model.capabilities)
            yield f"  {model.name}: {format_tokens(model.context)} tokens; {abilities}"
        yield from host_lines([offer])
        yield ""
    for advice in (advice for advice in advices if advice.text or advice.warnings):
        yield from (f"== {advice.title} ==", *advice_lines(advice), "", advice.text or "")


def connection_lines(
    deployment: Deployment, login: Mapping[str, Any], network: Mapping[str, Any]
) -> Iterator[str]:
    """The end of a run's summary. `network` is the survey's."""
    bind, allowed = deployment.bind, deployment.service.allow_from
    found, command = entrances(bind, allowed, network, login), forward_command(login, bind)
    url = found[0].url if found else Bind().url if command else deployment.url
    yield f"API: {url}, and for OpenAI clients {url}/v1"
    if allowed:
        yield f"Port {bind.port} is open to {', '.join(allowed)}."
    yield from wrapped(entrance_notes(found))
    if command:
        lead = "From elsewhere, connect" if found else "Connect"
        yield f"{lead} with: ollama-deploy tunnel {login['name']} -i INVENTORY"
        yield f"  or with: {command}"
    yield CLIENTS_HINT
