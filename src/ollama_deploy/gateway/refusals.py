"""The gateway's own errors, in the format of each API. None repeats what a client sent."""

import json

MAX_BODY_MIB = 32
MAX_QUEUE = 512  # for each name; Ollama's own default

_LOOK = "`ollama-deploy status` shows the state of each host."
REFUSALS = {
    "malformed": (400, "The request is not valid HTTP."),
    "no_model": (400, 'The body must be a JSON object that names a "model".'),
    "no_key": (
        401,
        "A valid key is needed. Send it as 'Authorization: Bearer KEY', as 'x-api-key: KEY', "
        "or in the address, as https://HOST/k/KEY.",
    ),
    "closed": (403, "The gateway does not offer this method and path. Check the base URL."),
    "not_admin": (403, "Only a key in ollama_gateway_admin_keys may manage models or name a host."),
    # The ollama command looks for the words "not found".
    "unknown_model": (404, "Model not found. /api/tags and /v1/models list the served names."),
    "unknown_host": (404, "Host not found. After /host/, give its name in the inventory."),
    "slow": (408, "The request took too long to arrive. Send it again."),
    "too_large": (413, f"The body is over {MAX_BODY_MIB} MiB. Send fewer or smaller files."),
    "internal": (500, "The gateway failed. `journalctl -u ollama-gateway` on its host says why."),
    "broken": (502, f"The host broke off before it answered. Try again. {_LOOK}"),
    "unavailable": (503, f"No host is free to take this request. Try again later. {_LOOK}"),
    "queue_full": (503, f"{MAX_QUEUE} requests are waiting for this model. Try again later."),
    "timeout": (504, f"The host did not answer in time. {_LOOK}"),
}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}


def refusal_table() -> dict[str, str]:
    """The body for each `API.REFUSAL`."""
    table: dict[str, str] = {}
    for name, (status, message) in REFUSALS.items():
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        error = {"type": kind, "message": message}
        bodies = {
            "ollama": {"error": message},
            "openai": {"error": error | {"param": None, "code": None}},
            "anthropic": {"type": "error", "error": error},
        }
        table |= {f"{api}.{name}": json.dumps(body) for api, body in bodies.items()}
    return table
