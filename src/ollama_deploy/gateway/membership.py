"""Who stands behind a gateway: the same answer whichever of the hosts a run is limited to."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.bind import is_loopback
from ollama_deploy.inventory.settings import GATEWAY_VARIABLES, Settings, parse_settings
from ollama_deploy.inventory.values import UNSET
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.login import Login


class FleetHost(Frozen):
    name: str
    gateway: str | None  # the one that it names
    serves: bool = False  # it is in this run, or the inventory gives it models
    login: dict[str, Any] = {}
    variables: dict[str, Any] = Field({}, repr=False)  # those of the gateway and of its relay
    joined: Member | None = None  # if this run has set up its relay
    ollama_port: int | None = None  # if this run has planned it
    loaded: tuple[str, ...] = ()  # the served names that this run's survey found loaded


def shared_settings(gateway: str, hosts: Sequence[FleetHost]) -> Settings:
    """A variable may be set for the gateway's host or for any behind it, but to one value."""
    concerned = [h for h in hosts if h.name == gateway or (h.gateway == gateway and h.serves)]
    variables: dict[str, Any] = {"ollama_gateway_host": gateway}
    for name in sorted(GATEWAY_VARIABLES - variables.keys()):
        given = [h for h in concerned if h.variables.get(name) not in (*UNSET, [], {})]
        if other := next((h for h in given if h.variables[name] != given[0].variables[name]), None):
            raise BadInputError(
                f"{name} differs between {given[0].name} and {other.name}, which share the gateway "
                f"on {gateway}. Set it once, in the group_vars of a group that has them both."
            )
        if given:
            variables[name] = given[0].variables[name]
    return parse_settings(variables, needs_models=False)


def still_behind(
    gateway: str, stored: Iterable[Member], hosts: Sequence[FleetHost]
) -> tuple[Member, ...]:
    behind = {host.name for host in hosts if host.gateway == gateway}
    return tuple(member for member in stored if member.host in behind)


def relay_addresses(
    gateway: str, stored: Iterable[Member], hosts: Sequence[FleetHost]
) -> dict[str, tuple[list[str], int]]:
    """Where to ask for each host's relay, and at which port. A VM may have moved in either way:
    by an edit of the inventory, or by a run that was given its address with `-e`."""
    known = {member.host: member for member in stored}
    found = {}
    for host in hosts:
        last = host.joined or known.get(host.name)
        if host.gateway != gateway or not (last or host.serves):
            continue
        addresses, port = ([last.address], last.port) if last else ([], 0)
        if not host.joined:
            with suppress(DeployError):  # That host's own run reports it.
                own = parse_settings(host.variables, needs_models=False)
                addresses.append(relay_address(gateway, Login(**host.login), own))
                port = port or own.relay_port
        if addresses:
            found[host.name] = list(dict.fromkeys(addresses)), port
    return found


def relay_address(gateway: str, login: Login, settings: Settings) -> str:
    if login.name == gateway:
        return "127.0.0.1"
    address = settings.relay_address or ssh_address(login)
    if address is None or is_this_machine(address):
        raise BadInputError(
            f"The gateway on {gateway} needs an address for {login.name}, and the inventory has "
            f"none that works from another machine. Set ollama_relay_address for {login.name} to "
            "its name or address as the gateway sees it."
        )
    return address


def ssh_address(login: Login) -> str | None:
    return resolve(login)["HostName"] if login.is_ssh else None


def choose_members(
    stored: Iterable[Member],
    answers: Mapping[str, Mapping[str, Any]],
    planned: Iterable[Member] = (),
    leaving: Collection[str] = (),
) -> tuple[Member, ...]:
    """What a relay says now, or else what it last said. Check mode has only `planned`."""
    members = {member.host: member for member in stored}
    for host, answer in answers.items():
        if "member" in answer:  # It cannot speak for another host, or send the gateway elsewhere.
            where = {"host": host, "address": answer["address"], "port": answer["port"]}
            members[host] = Member.model_validate(answer["member"] | where)
    members |= {member.host: member for member in planned}
    return tuple(members[host] for host in sorted(members.keys() - set(leaving)))


def is_this_machine(address: str) -> bool:
    with suppress(ValueError):
        return is_loopback(address)
    return address == "localhost"
