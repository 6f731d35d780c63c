"""What each host offers to clients, and where, from how far the playbook got with it."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from ollama_deploy.clients.address import entrance_notes, entrances
from ollama_deploy.clients.models import OfferedModel, offered_model
from ollama_deploy.deploy.as_served import Data, deployed_record, served_choices
from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind, plain_address
from ollama_deploy.ssh.ansible_command import with_vault_advice
from ollama_deploy.ssh.fleet import HostOutcome
from ollama_deploy.ssh.login import Login, forward_command

KEY_VARIABLE = "OLLAMA_API_KEY"


class ApiEndpoint(Frozen):
    url: str = ""
    is_loopback: bool = False
    tunnel: str | None = None  # the command that must be running
    key_variable: str | None = None  # that holds a gateway's key, which is never printed
    ca_file: str | None = None  # the private authority that clients must trust
    notes: tuple[str, ...] = ()

    @property
    def openai_url(self) -> str:
        return f"{self.url}/v1"


class Offer(Frozen):
    host: str
    is_gateway: bool = False
    problems: tuple[str, ...] = ()
    version: str = ""
    endpoint: ApiEndpoint = ApiEndpoint()
    models: tuple[OfferedModel, ...] = ()

    @property
    def label(self) -> str:
        return f"gateway {self.host}" if self.is_gateway else self.host

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.host,
            "is_gateway": self.is_gateway,
            "problems": self.problems,
            "version": self.version or None,
            "url": self.endpoint.url or None,
            "openai_url": self.endpoint.openai_url if self.endpoint.url else None,
            "tunnel": self.endpoint.tunnel,
            "key_variable": self.endpoint.key_variable,
            "ca_file": self.endpoint.ca_file,
            "notes": self.endpoint.notes,
            "models": [model.model_dump() for model in self.models],
        }


def read_offers(
    outcomes: Sequence[HostOutcome], first_port: int = DEFAULT_PORT, options: Sequence[str] = ()
) -> list[Offer]:
    """Each tunnel gets a port of its own. `options` are those that `tunnel` needs as well."""
    here = {
        serving["bind"]["port"]
        for outcome in outcomes
        if "bind" in (serving := _serving(outcome))
        and Login(**outcome.results["access"]["msg"]["login"]).is_local
    }
    ports = (port for port in count(first_port) if port not in here)
    return [_offer(outcome, ports, options) for outcome in outcomes]


def served_models(outcome: HostOutcome) -> tuple[OfferedModel, ...]:
    """None, of a host that could not be read."""
    if outcome.failure:
        return ()
    try:
        record = deployed_record(serving := _serving(outcome))
    except DeployError:
        return ()
    found = served_choices(record, serving)
    return tuple(offered_model(choice, name, record, serving) for choice, name in found if name)


def _serving(outcome: HostOutcome) -> Data:
    return dict(outcome.results.get("served", {}).get("serving", {}))


def _offer(outcome: HostOutcome, ports: Iterator[int], options: Sequence[str]) -> Offer:
    def failed(problem: str) -> Offer:
        return Offer(host=outcome.name, problems=(problem,))

    serving = _serving(outcome)
    if outcome.failure:
        state = "is unreachable" if outcome.is_unreachable else "could not be read"
        return failed(f"The host {state}. {with_vault_advice(outcome.failure)}")
    try:
        record = deployed_record(serving)
    except DeployError as error:
        return failed(str(error))
    return Offer(
        host=outcome.name,
        problems=tuple(one.loss for one in served_choices(record, serving) if not one.served),
        version=serving["version"],
        endpoint=_endpoint(serving, outcome.results["access"]["msg"], ports, options),
        models=served_models(outcome),
    )


def _endpoint(
    serving: Data, access: Data, ports: Iterator[int], options: Sequence[str]
) -> ApiEndpoint:
    login, listener = Login(**access["login"]), serving["bind"]
    bind = Bind(address=str(plain_address(listener["address"])), port=listener["port"])
    if found := entrances(bind, serving["allow_from"], serving["network"], access["login"]):
        url, allowed = found[0].url, ", ".join(serving["allow_from"])
        note = f"{login.name} is open at {url}, only to {allowed}."
        return ApiEndpoint(url=url, notes=(note, *entrance_notes(found)))
    if not login.is_ssh:
        note = f"{login.name} is private, and has no SSH for a tunnel. Run the client on it."
        is_loopback = bind.from_host.is_private
        return ApiEndpoint(
            url=bind.url, is_loopback=is_loopback, notes=(note,) * (not login.is_local)
        )
    if (port := next(ports)) > 65535:
        raise BadInputError(f"{login.name}'s tunnel would need port {port}. Lower --local-port.")
    tunnel = _tunnel_command(login.name, bind, port, access, options)
    notes = [
        f"{login.name} is private. Keep a tunnel to it open: {tunnel}",
        f"Or with ssh: {forward_command(access['login'], bind, port)}",
    ]
    return ApiEndpoint(url=Bind(port=port).url, is_loopback=True, tunnel=tunnel, notes=tuple(notes))


def _tunnel_command(host: str, bind: Bind, port: int, access: Data, options: Sequence[str]) -> str:
    """It names its port, since `tunnel` would otherwise move to a free one, and leave clients to
    whatever holds this one. And it follows the inventory, which may have been edited since."""
    words = ["ollama-deploy", "tunnel", host]
    words += [word for source in access["inventories"] for word in ("-i", source)]
    words += ["--local-port", str(port), *options]
    if Bind(**access["tunnel_target"] or {}).from_host != bind.from_host:
        words += ["-e", f"ollama_host={bind.from_host}"]
    return shlex.join(words)
