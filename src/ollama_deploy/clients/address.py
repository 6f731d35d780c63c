"""The address at which the networks in `ollama_allow_from` reach a server."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.bind import Bind, plain_address
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.login import Login

# Bridges whose only neighbours are the host's own containers and virtual machines.
_FOR_GUESTS = re.compile(r"(docker|podman|cni|virbr|lx[cd]br|incusbr).*|br-[0-9a-f]{12}|ollama0")
_PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")


class OwnAddress(Frozen):
    address: str
    device: str = ""
    is_tunnel: bool = False  # a VPN's
    expires: bool = False  # as an IPv6 privacy address does


class KernelRoute(Frozen):
    source: str | None = None
    gateway: str | None = None


class NetworkFacts(Frozen):
    addresses: tuple[OwnAddress, ...] = ()  # neither loopback nor link-local
    routes: dict[str, KernelRoute] = {}  # by allowed network, if there is one to it


class Entrance(NamedTuple):
    """Where one network's clients connect."""

    network: str
    url: str
    caveat: str | None = None


def entrances(
    bind: Bind, allow_from: Sequence[str], network: Mapping[str, Any], login: Mapping[str, Any]
) -> list[Entrance]:
    """One for each allowed network that has a way in, with the likeliest LAN first."""
    facts, ranked = NetworkFacts.model_validate(network), []
    for allowed in () if bind.is_private else allow_from:
        options = (
            (_rank(own, allowed, facts), own.address) for own in _facing(bind, allowed, facts)
        )
        if best := min(options, key=lambda option: option[0], default=None):
            ranked.append((best[0], _entrance(bind.replace(address=best[1]), allowed, login)))
    return [entrance for _, entrance in sorted(ranked, key=lambda pair: pair[0])]


def entrance_notes(found: Sequence[Entrance]) -> Iterator[str]:
    """What someone who is given only the first should know."""
    for entrance in found:
        if entrance.url != found[0].url:
            yield f"From {entrance.network}, use {entrance.url} instead."
        if entrance.caveat:
            yield entrance.caveat


def _facing(bind: Bind, allowed: str, facts: NetworkFacts) -> Iterator[OwnAddress]:
    """The kernel's source for one member can mislead: a VPN may route only the peers it knows."""
    if ip_network(allowed).is_loopback:
        return
    if not bind.is_everywhere:
        if (bound := plain_address(bind.address)).version == ip_network(allowed).version:
            known = (own for own in facts.addresses if own.address == str(bound))
            yield next(known, OwnAddress(address=str(bound)))
        return
    source = facts.routes.get(allowed, KernelRoute()).source
    routed = [own for own in facts.addresses if own.address == source]
    devices = {own.device for own in routed if own.expires}
    yield from routed
    for own in facts.addresses:
        is_stand_in = own.device in devices and _kind(own.address) == _kind(str(source))
        if is_stand_in or ip_address(own.address) in ip_network(allowed):
            yield own


def _rank(own: OwnAddress, allowed: str, facts: NetworkFacts) -> tuple[bool, ...]:
    """Lower is better."""
    route = facts.routes.get(allowed)
    is_neighbour = ip_address(own.address) in ip_network(allowed) or (route and not route.gateway)
    return (
        bool(_FOR_GUESTS.fullmatch(own.device)),
        _needs_nat(own.address, allowed),
        not is_neighbour,
        own.is_tunnel,
        own.expires,
        ":" in own.address,
    )


def _entrance(own: Bind, allowed: str, login: Mapping[str, Any]) -> Entrance:
    """A cloud's VM never sees its public address. Ansible's way in is the only sign of it."""
    if not _needs_nat(own.address, allowed):
        return Entrance(allowed, own.url)
    found = f"{allowed} is a public network, and the host has only the private {own.address}"
    if outside := _public_ssh_host(Login(**login)):
        caveat = (
            f"{found}. So this is the address that SSH uses, where the provider or the router must "
            f"let port {own.port} through."
        )
        return Entrance(allowed, f"http://{own.replace(address=outside)}", caveat)
    caveat = f"{found}. From outside, use the public address that forwards port {own.port} to it."
    return Entrance(allowed, own.url, caveat)


def _public_ssh_host(login: Login) -> str | None:
    with suppress(DeployError):
        host = resolve(login)["HostName"] if login.is_ssh else ""
        try:
            return None if ip_address(host).is_loopback or _is_private(host) else host
        except ValueError:  # A name. Only a domain's can be known outside.
            is_domain = "." in host and not host.endswith((".local", ".lan", ".internal", ".arpa"))
            return host if is_domain else None
    return None


def _needs_nat(address: str, allowed: str) -> bool:
    is_member = ip_address(address) in ip_network(allowed)
    return _is_private(address) and not (is_member or _is_private(allowed))


def _is_private(network: str) -> bool:
    return any(ip_network(network).network_address in ip_network(known) for known in _PRIVATE)


def _kind(address: str) -> tuple[int, bool]:
    return ip_address(address).version, _is_private(address)
