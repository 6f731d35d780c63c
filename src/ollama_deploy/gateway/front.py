"""The gateway's files: HAProxy's configuration, and the tables that it looks things up in."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePath
from urllib.parse import quote

from ollama_deploy.gateway.backends import pool_backends, relay_links, spare_labels
from ollama_deploy.gateway.credentials import GatewayCredentials
from ollama_deploy.gateway.listings import ollama_row, openai_row, spellings
from ollama_deploy.gateway.refusals import MAX_BODY_MIB, MAX_QUEUE, REFUSALS, refusal_table
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.gateway.routes import route_table
from ollama_deploy.gateway.templating import render


def render_gateway(
    roster: Roster,
    credentials: GatewayCredentials,
    keys: Mapping[str, str],
    admin_keys: Mapping[str, str],
    *,
    config_dir: str | PurePath = "/etc/ollama-gateway",
    run_dir: str | PurePath = "/run/ollama-gateway",
    has_ipv6: bool = True,
    bind_address: str | None = None,
) -> dict[str, str]:
    """Only keys.map depends on the keys, so that they can change without a reload.

    `has_ipv6` is whether the host's kernel can make an IPv6 socket.
    """
    links, backends = relay_links(roster.members), pool_backends(roster.members)
    # Names whose hosts come in the same order share a backend for /api/show.
    orders = list(dict.fromkeys(tuple(backend.slots) for backend in backends))
    configuration = render(
        "gateway.cfg",
        roster=roster,
        links=links,
        spares=spare_labels(links),
        backends=backends,
        orders=orders,
        total_slots={label: link.slots for label, link in links.items()},
        config_dir=config_dir,
        run_dir=run_dir,
        has_ipv6=has_ipv6,
        bind_address=bind_address,
        judge=f"abns@ollama-gateway-{_sha256(str(run_dir))[:16]}",
        refusals=REFUSALS,
        max_body_bytes=MAX_BODY_MIB << 20,
        max_queue=MAX_QUEUE,
        wait_seconds=max((backend.wait_seconds for backend in backends), default=3600),
    )
    models = {
        spelling: f"{label}|{orders.index(tuple(slots))}|{pool.name}"
        for label, pool, slots in backends
        for spelling in spellings(pool.name)
    }
    hosts = {
        _sha256(link.member.host): link.label for link in links.values() if not link.stands_by_for
    }
    rows = {label: openai_row(pool) for label, pool, _ in backends}
    return {
        "haproxy.cfg": configuration,
        "gateway.lua": render("gateway.lua", refusals=REFUSALS),
        "ca.crt": credentials.authority,
        "server.pem": credentials.server_bundle,
        "client.pem": credentials.client_bundle,
        "keys.map": key_map(keys, admin_keys),
        "routes.table": _table(route_table()),
        "refusals.table": _table(refusal_table()),
        "models.table": _table(models),
        "hosts.table": _table(hosts),
        "rows.table": _table({label: json.dumps(row) for label, row in rows.items()}),
        "tags.json": json.dumps({"models": [ollama_row(pool) for _, pool, _ in backends]}) + "\n",
        "models.json": json.dumps({"object": "list", "data": list(rows.values())}) + "\n",
    }


def key_map(keys: Mapping[str, str], admin_keys: Mapping[str, str]) -> str:
    return _table(_key_table(keys, "client") | _key_table(admin_keys, "admin"))


def _key_table(keys: Mapping[str, str], role: str) -> dict[str, str]:
    return {
        _sha256(spelling): f"{role}:{quote(name, safe='@')}"
        for name, key in keys.items()
        # The ollama command tidies the slashes of its path, those of a base64 key too.
        for spelling in (key, re.sub("/+", "/", key).strip("/") or key)
    }


def _table(rows: Mapping[str, str]) -> str:
    return "".join(f"{key} {value}\n" for key, value in sorted(rows.items()))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
