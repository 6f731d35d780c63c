"""A gateway's entry in the report."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from ollama_deploy.gateway.backends import PoolBackend, pool_backends
from ollama_deploy.gateway.certificates import expiry
from ollama_deploy.gateway.pools import pools
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.status.gateway_look import RUN, GatewayLook

NOTICE = timedelta(days=30)
_SERVER = "server.pem"
_CERTIFICATES = {_SERVER: "Its certificate", "client.pem": "Its certificate for the relays"}
_SETTINGS = {"name": "name", "port": "port", "allow_from": "allowed networks"}


def gateway_entry(look: GatewayLook) -> dict[str, Any]:
    roster, outage, ends = look.roster, look.outage(), _certificate_ends(look)
    changes = list(_changed_settings(look, roster)) if roster else []
    problems = [outage[1]] if outage else []
    if roster:
        problems += [*_routing_problems(look, roster), *_certificate_problems(ends, roster)]
    if changes:  # unlike a host's drift, since a key that was removed still works
        problems.append(f"The inventory has changed its keys or settings. {RUN}.")
    health = outage[0] if outage else "unhealthy" if problems else "healthy"
    drift = [*changes, *_changed_members(look)] if roster and look.wanted else None
    hosts = sorted({*look.members, *look.inventory_members})
    return {
        "name": look.host,
        "healthy": health == "healthy",
        "health": health,
        "problems": problems,
        "url": roster and roster.url,
        "running": look.proxy.active if look.proxy and not look.failure else None,
        "certificate_expires": end.isoformat() if (end := ends.get(_SERVER)) else None,
        "ca_file": look.needed_ca_file,
        "clients": roster and list(roster.clients),
        "admins": roster and list(roster.admins),
        "models": [_model(look, backend) for backend in pool_backends([*look.members.values()])],
        "hosts": [_host(look, name) for name in hosts],
        "drift": ["deploy the gateway"] if look.is_absent else drift,
    }


def _model(look: GatewayLook, backend: PoolBackend) -> dict[str, Any]:
    pool = backend.pool
    load = look.proxy.servers.get(backend.label) if look.proxy else None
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


def _host(look: GatewayLook, name: str) -> dict[str, Any]:
    member = look.members.get(name)
    return {"name": name, "state": look.state(name), "address": member and member.address}


def _routing_problems(look: GatewayLook, roster: Roster) -> Iterator[str]:
    yield from filter(None, map(look.death, look.members))
    for pool in pools(roster.members):
        if loss := look.loss(pool):
            yield loss
        if not pool.weights_agree:
            seats = ", ".join(
                f"{model.quant} ({model.weights[:19]}) on {member.host}"
                for member, model in pool.seats
            )
            yield f"{pool.name} is not one model: it is {seats}. {RUN} on all of those hosts."


def _certificate_ends(look: GatewayLook) -> dict[str, datetime | None]:
    """None for one that is missing or damaged."""

    def end(pem: str) -> datetime | None:
        try:
            return expiry(pem)
        except ValueError:
            return None

    found = look.proxy.certificates if look.proxy else {}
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


def _changed_settings(look: GatewayLook, roster: Roster) -> Iterator[str]:
    if not (wanted := look.wanted):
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
    yield from keys or ["replace a key"] * look.keys_differ


def _in_words(value: object) -> str:
    return ", ".join(sorted(value)) or "all" if isinstance(value, list | tuple) else str(value)


def _changed_members(look: GatewayLook) -> Iterator[str]:
    for name in sorted({*look.members, *look.inventory_members}):
        answer, member = look.answer(name), look.members.get(name)
        if not member:
            yield f"add {name}"
        elif name not in look.inventory_members:
            yield f"remove {name}"
        elif answer and answer.member and answer.member.models != member.models:
            yield f"take up what {name} serves now"
