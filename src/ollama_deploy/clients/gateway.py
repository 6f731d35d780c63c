"""What a gateway offers, in place of the hosts behind it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ollama_deploy.clients.models import OfferedModel, pooled_model
from ollama_deploy.clients.offer import KEY_VARIABLE, ApiEndpoint, Offer, read_offers, served_models
from ollama_deploy.gateway.membership import is_this_machine
from ollama_deploy.gateway.pools import pools
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.inventory.bind import DEFAULT_PORT
from ollama_deploy.ssh.fleet import HostOutcome
from ollama_deploy.status.gateway_state import (
    NOT_JOINED,
    GatewayState,
    gateway_named,
    gateway_states,
)
from ollama_deploy.versions import parse_version


def fleet_offers(
    outcomes: Sequence[HostOutcome], first_port: int = DEFAULT_PORT, options: Sequence[str] = ()
) -> list[Offer]:
    """The gateways, and then the hosts that have none, or only one that is not deployed yet."""
    gateways = {
        name: gateway for name, gateway in gateway_states(outcomes).items() if not gateway.is_absent
    }
    offers = []
    for number, gateway in enumerate(gateways.values(), 1):
        own = {o.name: served_models(o) for o in outcomes if gateway_named(o) == gateway.host}
        # One gateway is never sent another's key.
        offers.append(_offer(gateway, own, f"{KEY_VARIABLE}_{number}".removesuffix("_1")))
    alone = [outcome for outcome in outcomes if gateway_named(outcome) not in gateways]
    for outcome, offer in zip(alone, read_offers(alone, first_port, options), strict=True):
        notes = offer.endpoint.notes
        if named := gateway_named(outcome):
            notes += (f"{offer.host}'s gateway on {named} is not deployed yet. Run site.yml.",)
        offers.append(offer.replace(endpoint=offer.endpoint.replace(notes=notes)))
    return offers


def _offer(
    gateway: GatewayState, own: Mapping[str, Sequence[OfferedModel]], variable: str
) -> Offer:
    """`own` is what each host that could be read says of its models."""
    blank, roster, outage = (
        Offer(host=gateway.host, is_gateway=True),
        gateway.roster,
        gateway.outage(),
    )
    if outage or not roster:
        return blank.replace(problems=outage[1:] if outage else ())
    if not (found := pools(roster.members)):
        return blank.replace(problems=("No host serves a model behind the gateway. Run site.yml.",))
    order = list(dict.fromkeys(model.name for models in own.values() for model in models))
    models = [pooled_model(pool, own) for pool in found if not gateway.loss(pool)]
    return blank.replace(
        problems=tuple(filter(None, map(gateway.loss, found))),
        version=min((member.version for member in roster.members), key=parse_version),
        endpoint=ApiEndpoint(
            url=roster.url,
            is_loopback=is_this_machine(roster.name),
            key_variable=variable,
            ca_file=gateway.needed_ca_file,
            notes=tuple(_notes(gateway, roster, variable)),
        ),
        # The default model is the inventory's first.
        models=tuple(sorted(models, key=lambda model: [*order, model.name].index(model.name))),
    )


def _notes(gateway: GatewayState, roster: Roster, variable: str) -> Iterator[str]:
    only = f", only for {', '.join(roster.allow_from)}" if roster.allow_from else ""
    yield f"The gateway on {gateway.host} is at {roster.url}{only}."
    yield f"Put the client's key, from ollama_gateway_keys, in the environment as {variable}."
    if (ca_file := gateway.needed_ca_file) and Path(ca_file).is_file():
        yield f"A client on another machine needs a copy of {ca_file}, and the path of that copy."
    elif ca_file:
        yield f"{ca_file} is not on this machine. Copy it from the one that deployed the gateway."
    for host in gateway.inventory_members:
        if gateway.state(host) == NOT_JOINED:
            yield f"{host} has not joined the gateway, so its models are left out. Run site.yml."
