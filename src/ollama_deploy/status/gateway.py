"""A gateway's entry in the report."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from ollama_deploy.gateway.backends import PoolBackend, pool_backends
from ollama_deploy.gateway.certificates import expiry
from ollama_deploy.gateway.pools import pools
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.status.gateway_state import RUN, GatewayState

NOTICE = timedelta(days=30)
_SERVER = "server.pem"
_CERTIFICATES = {_SERVER: "Its certificate", "client.pem": "Its certificate for the relays"}
_SETTINGS = {"name": "name", "port": "port", "allow_from": "allowed networks"}


def gateway_entry(gateway: GatewayState) -> dict[str, Any]:
    roster, outage, ends = gateway.roster, gateway.outage(), _certificate_ends(gateway)
    changes = list(_changed_settings(gateway, roster)) if roster else []
    problems = [outage[1]] if outage else []
    if roster:
        problems += [*_routing_problems(gateway, roster), *_certificate_problems(ends, roster)]
    if changes:  # unlike a host's drift, since a key that was removed still works
        problems.append(f"Its keys or settings differ from the inventory's. {RUN}.")
    health = outage[0] if outage else "unhealthy" if problems else "healthy"
    drift = [*changes, *_changed_members(gateway)] if roster and gateway.wanted else None
    hosts = sorted({*gateway.members, *gateway.inventory_members})
    return {
        "name": gateway.host,
        "healthy": health == "healthy",
        "health": health,
        "problems": problems,
        "url": roster and roster.url,
        "running": gateway.proxy.active if gateway.proxy and not gateway.failure else None,
        "certificate_expires": end.isoformat() if (end := ends.get(_SERVER)) else None,
        "ca_file": gateway.needed_ca_file,
        "clients": roster and list(roster.clients),
        "admins": roster and list(roster.admins),
        "models": [
            _model(gateway, backend) for backend in pool_backends([*gateway.members.values()])
        ],
        "hosts": [_host(gateway, name) for name in hosts],
        "drift": ["deploy the gateway"] if gateway.is_absent else drift,
    }


def _model(gateway: GatewayState, backend: PoolBackend) -> dict[str, Any]:
    pool = backend.pool
    load = gateway.proxy.servers.get(backend.label) if gateway.proxy else None
    servers = load["servers"].values() if load else ()
    return {
        "name": pool.name,
        "quant": pool.quant,
        "context": pool.context,
        "slots": pool.slots,
        "busy": load and sum(server["sessions"] for server in servers),
        "queue": load and load["queue"] + sum(server["queue"] for server in servers),
        "hosts": sorted(member.host for member in pool.members),
    }


def _host(gateway: GatewayState, name: str) -> dict[str, Any]:
    member = gateway.members.get(name)
    return {"name": name, "state": gateway.state(name), "address": member and member.address}


def _routing_problems(gateway: GatewayState, roster: Roster) -> Iterator[str]:
    if not roster.members:
        yield f"No host is behind it, so it serves nothing. {RUN}."
    yield from filter(None, map(gateway.death, gateway.members))
    for pool in pools(roster.members):
        if loss := gateway.loss(pool):
            yield loss
        if not pool.weights_agree:
            seats = ", ".join(
                f"{model.quant} ({model.weights[:19]}) on {member.host}"
                for member, model in pool.seats
            )
            yield f"{pool.name} is not one model: it is {seats}. {RUN} on all of those hosts."


def _certificate_ends(gateway: GatewayState) -> dict[str, datetime | None]:
    """None for one that is missing or damaged."""

    def end(pem: str) -> datetime | None:
        try:
            return expiry(pem)
        except ValueError:
            return None

    found = gateway.proxy.certificates if gateway.proxy else {}
    return {file: end(found.get(file, "")) for file in _CERTIFICATES}


def _certificate_problems(ends: dict[str, datetime | None], roster: Roster) -> Iterator[str]:
    now = datetime.now(UTC)
    for file, end in ends.items():
        title, fix = _CERTIFICATES[file], f"{RUN}, which renews it."
        if file == _SERVER and roster.has_own_certificate:
            fix = "Renew the file in ollama_gateway_certificate, and run site.yml."
        if end is None:
            yield f"{title} cannot be read. {RUN}."
        elif end < now + NOTICE:
            yield f"{title} {'ended' if end < now else 'ends'} on {end:%Y-%m-%d}. {fix}"


def _changed_settings(gateway: GatewayState, roster: Roster) -> Iterator[str]:
    if not (wanted := gateway.wanted):
        return
    for field, title in _SETTINGS.items():
        if (now := _in_words(wanted[field])) != (was := _in_words(getattr(roster, field))):
            yield f"change the {title} from {was} to {now}"
    keys = [
        f"{verb} the {kind} of {name}"
        for kind, deployed, listed in (
            ("key", roster.clients, wanted["clients"]),
            ("admin key", roster.admins, wanted["admins"]),
        )
        for verb, names in (("revoke", {*deployed} - {*listed}), ("add", {*listed} - {*deployed}))
        for name in sorted(names)
    ]
    yield from keys or ["replace a key"] * gateway.keys_differ


def _in_words(value: object) -> str:
    return ", ".join(sorted(value)) or "all" if isinstance(value, list | tuple) else str(value)


def _changed_members(gateway: GatewayState) -> Iterator[str]:
    for name in sorted({*gateway.members, *gateway.inventory_members}):
        answer, member = gateway.answer(name), gateway.members.get(name)
        if not member:
            yield f"add {name}"
        elif name not in gateway.inventory_members:
            yield f"remove {name}"
        elif answer and answer.member and answer.member.models != member.models:
            yield f"take up what {name} serves now"
