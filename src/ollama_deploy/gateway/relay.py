"""A host's relay: what it tells the gateway of the host, and the files of its HAProxy."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.errors import DeployError
from ollama_deploy.gateway.credentials import RelayCredentials
from ollama_deploy.gateway.roster import Member, MemberModel
from ollama_deploy.gateway.templating import render
from ollama_deploy.inventory.bind import Bind, plain_address
from ollama_deploy.models.names import stored_name

CONNECTIONS = 600  # more than Ollama queues, and few enough for a limit of 4096 open files
RETRY_MS = 250
CRASH_SECONDS = 15  # systemd starts a crashed Ollama after 3, and it then looks for its GPUs
INSTALL_SECONDS = 3 * 3600  # a drain, and the longest that the install script may take
REPLY_SECONDS = 86400  # The gateway decides when to give up, and its hang-up is passed on.
_BUFFER_BYTES = 32 << 10


def describe_member(
    deployment: Deployment,
    host: str,
    address: str,
    port: int,
    listings: Iterable[Mapping[str, Any]],
    version: str,
    capabilities: Mapping[str, Sequence[str]],
) -> Member:
    """`listings` are the rows of the host's /api/tags, and `capabilities` go by `serve_as`.

    A planned name that the host does not list, as after a run with tags, is left out.
    """
    rows: dict[str, dict[str, Any]] = {}
    for listing in listings:
        with suppress(DeployError):  # another program's name, which no plan could have
            rows.setdefault(stored_name(listing["name"]), dict(listing))
    models = [
        MemberModel(
            name=row["name"],
            tag=served.tag,
            weights=max(served.blobs, key=served.blobs.__getitem__, default=served.tag),
            quant=planned.quant,
            context=planned.context,
            slots=planned.parallel,
            load_seconds=served.load_seconds,
            capabilities=tuple(capabilities.get(served.serve_as, planned.capabilities)),
            listing=row,
        )
        for served, planned in zip(deployment.models, deployment.plan.models, strict=True)
        if (row := rows.get(served.stored_serve_as))
    ]
    return Member(host=host, address=address, port=port, version=version, models=tuple(models))


def render_relay(
    member: Member,
    ollama: Bind,
    credentials: RelayCredentials,
    *,
    config_dir: str = "/etc/ollama-relay",
    run_dir: str = "/run/ollama-relay",
    has_ipv6: bool = True,
) -> dict[str, str]:
    """state.txt is only how a new relay starts. From then on the host's transactions write it."""
    description = json.dumps({"format": 1, **member.model_dump(mode="json")}, sort_keys=True) + "\n"
    load_seconds = max((model.load_seconds for model in member.models), default=0)
    configuration = render(
        "relay.cfg",
        config_dir=str(config_dir),
        run_dir=str(run_dir),
        address=_listening_address(member.address, has_ipv6),
        port=member.port,
        ollama=ollama.from_host,
        connections=CONNECTIONS,
        # A reply of HAProxy's own must fit in one buffer, beside room for its headers.
        buffer_bytes=(len(description) + 4096) // _BUFFER_BYTES * _BUFFER_BYTES + _BUFFER_BYTES,
        retry_ms=RETRY_MS,
        crash_tries=round(CRASH_SECONDS * 1000 / RETRY_MS),
        hold_tries=round((INSTALL_SECONDS + load_seconds) * 1000 / RETRY_MS),
        reply_seconds=REPLY_SECONDS + load_seconds,
    )
    return {
        "haproxy.cfg": configuration,
        "authority.pem": credentials.authority,
        "relay.pem": credentials.server_bundle,
        "member.json": description,
        "state.txt": "0: serving\n",
    }


def _listening_address(address: str, has_ipv6: bool) -> str:
    """Not the address itself, which may be a router's. `::` takes IPv4 too.

    >>> [_listening_address(text, True) for text in ("127.0.0.1", "192.0.2.1", "gpu.example")]
    ['127.0.0.1', '0.0.0.0', '::']
    """
    with suppress(ValueError):
        found = plain_address(address)
        return str(found) if found.is_loopback else "0.0.0.0" if found.version == 4 else "::"
    return "127.0.0.1" if address.lower() == "localhost" else "::" if has_ipv6 else "0.0.0.0"
