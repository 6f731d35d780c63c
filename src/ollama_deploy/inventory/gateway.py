"""The gateway's host, names, ports and files, as people write them."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.bind import Bind, plain_address
from ollama_deploy.inventory.values import parse_text, quoted, word

_OFF = ("", "false", "no", "none", "off")
_MAX_NAME_LENGTH = 253  # of DNS
_MAX_PATH_LENGTH = 1024
_LABEL = r"(?!-)[a-z0-9_-]{1,63}(?<!-)"


def parse_gateway_host(value: object) -> str | None:
    """None if the gateway is turned off."""
    if word(value) in _OFF:
        return None
    if isinstance(value, bool | list | Mapping) or re.search(r"[\s,*]", text := parse_text(value)):
        raise BadInputError(
            "The value is not the name of one host. Write it as the inventory does, such as gpu1."
        )
    return text


def parse_port(value: object) -> int:
    if not re.fullmatch("[0-9]{1,5}", text := word(value)) or not 0 < int(text) < 65536:
        raise BadInputError(f"{quoted(value)} is not a port. Write a number from 1 to 65535.")
    return int(text)


def parse_host_name(value: object) -> str | None:
    """As a certificate has it. `require_same_port` checks the port that this leaves out.

    >>> [parse_host_name(v) for v in ("HTTPS://LLM.example./", "[2001:DB8:0::1]:443", "é.example")]
    ['llm.example', '2001:db8::1', 'xn--9ca.example']
    """
    host = _split(value)[0]
    if not host:
        return None
    with suppress(ValueError):
        address = plain_address(host)
        if "%" in host or address.is_unspecified or address.is_multicast:
            raise BadInputError(
                f"{host} is not an address that another machine can connect to. Give the host's "
                "name or its own address."
            )
        return str(address)
    name = (host if host.isascii() else _punycode(host)).removesuffix(".")
    # With a number last, it is a mistyped address.
    if len(name) > _MAX_NAME_LENGTH or not re.fullmatch(rf"({_LABEL}\.)*(?!\d+$){_LABEL}", name):
        raise BadInputError(
            f"{quoted(host[:_MAX_NAME_LENGTH])} is not a host name or an address. Write one such "
            "as llm.example.com or 192.0.2.7."
        )
    return name


def _split(value: object) -> tuple[str, int | None]:
    """No message repeats a path or a login, since the URL for `ollama` has a key in it."""
    text = re.sub("^https://", "", parse_text(value).lower()).rstrip("/")
    if text.startswith("http://"):
        raise BadInputError("The gateway and its relays speak only HTTPS. Leave out the http://.")
    if re.search("[/@?#]", text):
        raise BadInputError("The value has a path or a login. Give only the name or the address.")
    with suppress(ValueError):
        return str(ipaddress.IPv6Address(text)), None
    found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:]+))(?::(\d+))?", text)
    if found is None:
        return text, None
    return found[1] or found[2], parse_port(found[3]) if found[3] else None


def _punycode(name: str) -> str:
    import httpx  # It is slow to import. The standard library has only the rules of 2003.

    with suppress(httpx.InvalidURL):
        return httpx.URL(scheme="https", host=name).raw_host.decode()
    return name


def parse_controller_path(value: object) -> str | None:
    if "-----BEGIN" in str(value) or len(str(value)) > _MAX_PATH_LENGTH:
        raise BadInputError(
            "The value is a file's contents, where its path is needed. Give the path on the "
            "controller. The file may be encrypted with ansible-vault."
        )
    return parse_text(value) or None


def require_same_port(given: Mapping[str, object], name: str, port_name: str, port: int) -> None:
    if (written := _split(given.get(name) or "")[1]) not in (None, port):
        raise BadInputError(
            f"ollama_{name} ends in :{written}, but ollama_{port_name} is {port}. Set "
            f"ollama_{port_name}: {written}, or leave the port out of the name."
        )


def require_behind(ollama: Bind, gateway_port: int, relay_port: int) -> None:
    """Refuse a server that clients could reach around the gateway, or whose port is needed."""
    if not ollama.is_private:
        raise BadInputError(
            f"The server would listen on {ollama}, where clients could go around the gateway with "
            "no key. Leave ollama_host and OLLAMA_HOST out. Clients connect to "
            "ollama_gateway_name and ollama_gateway_port."
        )
    if gateway_port == relay_port:
        raise BadInputError(
            f"ollama_gateway_port and ollama_relay_port are both {relay_port}. Change one of them."
        )
    for name, port in (("ollama_gateway_port", gateway_port), ("ollama_relay_port", relay_port)):
        if port == ollama.port:
            raise BadInputError(
                f"{name} is {port}, which is Ollama's own port. Choose another, or move Ollama "
                "with ollama_host: 127.0.0.1:PORT."
            )
