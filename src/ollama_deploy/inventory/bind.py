"""The address that the server listens on."""

import ipaddress
import re
from contextlib import suppress

from ollama_deploy.errors import BadInputError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.values import quoted

DEFAULT_PORT = 11434
_SCHEME_PORTS = {"": DEFAULT_PORT, "http": 80, "https": 443}


class Bind(Frozen):
    address: str = "127.0.0.1"
    port: int = DEFAULT_PORT

    def __str__(self) -> str:
        address = f"[{self.address}]" if ":" in self.address else self.address
        return f"{address}:{self.port}"

    @property
    def is_private(self) -> bool:
        return is_loopback(self.address)

    @property
    def is_everywhere(self) -> bool:
        return ipaddress.ip_address(self.address).is_unspecified

    @property
    def from_host(self) -> "Bind":
        """Where the host itself, and so its sshd, reaches the server."""
        return Bind(port=self.port) if self.is_everywhere else self

    @property
    def url(self) -> str:
        return f"http://{self.from_host}"


def plain_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """An IPv4 address that is written as IPv6 is taken for the IPv4 one."""
    parsed = ipaddress.ip_address(text)
    return getattr(parsed, "ipv4_mapped", None) or parsed


def is_loopback(address: str) -> bool:
    return plain_address(address).is_loopback


def parse_bind(value: object) -> Bind:
    """Read OLLAMA_HOST as Ollama does, but refuse what it would replace with a guess.

    >>> [str(parse_bind(text)) for text in (":11434", "localhost:8080", "'::'", "http://0.0.0.0")]
    ['0.0.0.0:11434', '127.0.0.1:8080', '[::]:11434', '0.0.0.0:80']
    """
    scheme, _, rest = str(value).strip().strip("\"'").strip().rpartition("://")
    host, port = rest.partition("/")[0] or "127.0.0.1", _SCHEME_PORTS.get(scheme.lower(), 0)
    if split := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", host):
        host, port = split[1] or "0.0.0.0", int(split[2])
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    if "%" not in host and 0 < port < 65536:
        with suppress(ValueError):
            return Bind(address=str(ipaddress.ip_address(address)), port=port)
    raise BadInputError(
        f"{quoted(value)} is not an IP address with an optional port from 1 to 65535. "
        "Write it like 127.0.0.1:11434."
    )
