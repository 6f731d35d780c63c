"""Which registry a name is looked up in."""

from dataclasses import replace
from urllib.parse import urlsplit

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.names import DEFAULT_HOST, ModelName, parse_name


def locate(text: str, registry: str | None) -> ModelName:
    """A name, with `registry` in place of the default host.

    >>> str(locate("smol:135m", "http://10.0.0.2:5000"))
    '10.0.0.2:5000/library/smol:135m'
    """
    name = parse_name(text)
    if not registry:
        return name
    mirror = _parse_registry(registry)
    if name.host == mirror.host:
        return replace(name, insecure=name.insecure or mirror.insecure)
    if name.host == DEFAULT_HOST and f"{DEFAULT_HOST}/" not in text.lower():
        return replace(name, host=mirror.host, insecure=mirror.insecure)
    return name


def _parse_registry(url: str) -> ModelName:
    # No message quotes the URL, which may hold a password.
    url = url.strip()
    if "@" in url:
        raise BadInputError(
            "The registry's URL holds credentials, but Ollama cannot pull with them. "
            "Remove them, and let the registry be read anonymously."
        )
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        if parts.port != 0 and parts.path.strip("/") in ("", "v2") and not parts.query:
            return parse_name(f"{parts.scheme}://{parts.netloc}/namespace/model")
    except (ValueError, BadInputError):
        pass
    raise BadInputError(
        "The registry's URL must be http:// or https://, a host name or IPv4 address, and at most "
        "a port, such as https://mirror.example:5000. Ollama cannot use a path."
    )
