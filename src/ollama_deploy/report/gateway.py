"""What a run says of a gateway last, and what it puts in `ollama_deployment.gateway`."""

import shlex
from collections.abc import Sequence
from typing import Any

from ollama_deploy.clients.offer import KEY_VARIABLE
from ollama_deploy.gateway.pools import Pool, pools
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.report.clients import CLIENTS_HINT
from ollama_deploy.report.plain import wrapped
from ollama_deploy.units import format_count, format_tokens


def gateway_lines(
    roster: Roster, ca_file: str | None, checked: Sequence[str], notes: Sequence[str]
) -> list[str]:
    """Each of `checked` is a phrase, such as "401 without a key"."""
    lines = [f"Gateway: {roster.url}, and for OpenAI clients {roster.url}/v1"]
    lines += [f"  {_pool_summary(pool)}" for pool in pools(roster.members)]
    if roster.allow_from:
        lines.append(f"Port {roster.port} is open to {', '.join(roster.allow_from)}.")
    lines.append(f"Verified: {'; '.join(checked)}." if checked else "The gateway was not verified.")
    trust = ["--cacert", ca_file] if ca_file and not roster.has_own_certificate else []
    curl = shlex.join(["curl", *trust, f"{roster.url}/v1/models"])
    return [
        *wrapped(lines, notes),
        f"Try it, with a client's key in {KEY_VARIABLE}:",
        f'  {curl} -H "Authorization: Bearer ${KEY_VARIABLE}"',
        CLIENTS_HINT,
    ]


def gateway_fact(roster: Roster, ca_file: str | None, verified: bool) -> dict[str, Any]:
    return {
        "url": roster.url,
        "openai_url": f"{roster.url}/v1",
        "ca_file": None if roster.has_own_certificate else ca_file,
        "verified": verified,
        "models": [
            {
                "serve_as": _serve_as(pool),
                "quant": pool.quant,
                "context": pool.context,
                "parallel": pool.slots,
                "hosts": _hosts(pool),
                "capabilities": list(pool.capabilities),
            }
            for pool in pools(roster.members)
        ],
    }


def _pool_summary(pool: Pool) -> str:
    size = f"{format_tokens(pool.context)} tokens x {format_count(pool.slots, 'slot')}"
    return f"{_serve_as(pool)}: {pool.quant}, {size}, on {', '.join(_hosts(pool))}"


def _serve_as(pool: Pool) -> str:
    return pool.name.removesuffix(":latest")


def _hosts(pool: Pool) -> list[str]:
    return sorted(member.host for member in pool.members)
