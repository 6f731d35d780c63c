"""The fleet's served names as the APIs list them, and as clients may spell them."""

from datetime import datetime
from typing import Any

from ollama_deploy.gateway.pools import Pool
from ollama_deploy.models.names import DEFAULT_HOST, DEFAULT_NAMESPACE, DEFAULT_TAG, parse_name


def ollama_row(pool: Pool) -> dict[str, Any]:
    """Of /api/tags. `ollama list` panics at a row with no digest."""
    digest = pool.model.weights.removeprefix("sha256:")
    row = {"digest": digest, **pool.model.listing, "name": pool.name, "model": pool.name}
    return row | {"capabilities": pool.capabilities} if "capabilities" in row else row


def openai_row(pool: Pool) -> dict[str, Any]:
    """Of /v1/models."""
    modified = pool.model.listing.get("modified_at")
    return {
        "id": pool.name,
        "object": "model",
        "created": int(datetime.fromisoformat(modified).timestamp()) if modified else 0,
        "owned_by": parse_name(pool.name).namespace,
    }


def spellings(name: str) -> list[str]:
    """With and without the parts that Ollama implies, in lower case.

    >>> spellings("Team/Coder:latest")[1:]
    ['registry.ollama.ai/team/coder:latest', 'team/coder', 'team/coder:latest']
    """
    full = parse_name(name).stored
    hostless = full.removeprefix(f"{DEFAULT_HOST}/")
    tagged = {full, hostless, hostless.removeprefix(f"{DEFAULT_NAMESPACE}/")}
    return sorted(tagged | {text.removesuffix(f":{DEFAULT_TAG}") for text in tagged})
