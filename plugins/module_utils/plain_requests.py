"""Ask a served name as if it had no system prompt, messages, stop words or penalties."""

from .system import Facts


def plainly(model: Facts, request: Facts) -> Facts:
    """A request to /api/generate or /api/chat, with what the core has chosen to override."""
    plain = model.get("plain", {})
    request = request | {"options": plain.get("options", {}) | request.get("options", {})}
    if request.get("raw"):
        return request
    if "messages" not in request:  # Any context replaces a name's own messages. A chat has none.
        request["context"] = []
    if not (system := plain.get("system")):
        return request
    if "messages" in request:
        return request | {"messages": [{"role": "system", "content": system}, *request["messages"]]}
    return request | {"system": system}
