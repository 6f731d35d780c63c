"""The calls that the gateway lets through. Ollama's releases add others, which stay closed."""

from typing import Literal

Handling = Literal[
    "answer",  # the gateway's own
    "infer",  # in a slot, on a host that serves the model
    "show",  # at once, on the host with the smallest context
    "ask",  # of any one host
    "find",  # on whichever host has the model
    "store",  # on the first host, so that all calls of one command meet there
    "upload",  # likewise, and of any size
]

# A `*` stands for a model's name or a blob's digest.
_FOR_ANY_KEY: dict[Handling, tuple[str, ...]] = {
    "answer": (
        *("GET /", "HEAD /", "GET /metrics"),
        *("GET /api/tags", "HEAD /api/tags", "GET /v1/models", "GET /v1/models/*"),
    ),
    "infer": (
        *("POST /api/chat", "POST /api/generate", "POST /api/embed", "POST /api/embeddings"),
        *("POST /v1/chat/completions", "POST /v1/completions", "POST /v1/embeddings"),
        *("POST /v1/responses", "POST /v1/messages", "POST /v1/audio/transcriptions"),
        *("POST /v1/images/generations", "POST /v1/images/edits"),
    ),
    "show": ("POST /api/show",),
    "ask": ("GET /api/version", "HEAD /api/version", "GET /api/ps", "GET /api/status"),
}
_FOR_ADMINS: dict[Handling, tuple[str, ...]] = {
    "find": ("POST /api/copy", "DELETE /api/delete"),
    "store": ("POST /api/pull", "POST /api/push", "POST /api/create", "POST /api/me"),
    "upload": ("HEAD /api/blobs/*", "POST /api/blobs/*"),
}


def route_table() -> dict[str, str]:
    """
    >>> route_table()["POST/api/pull"]
    'admin|store|POST|/api/pull'
    """
    return {
        call.replace(" ", ""): "|".join((role, handling, *call.split()))
        for role, routes in (("client", _FOR_ANY_KEY), ("admin", _FOR_ADMINS))
        for handling, calls in routes.items()
        for call in calls
    }
