"""Try, with no key, the doors that a gateway's hosts must keep shut."""

import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import httpx

from ollama_deploy.gateway.roster import Roster
from ollama_deploy.inventory.bind import DEFAULT_PORT, Bind

_WAIT_SECONDS = 1.0  # A firewall that drops is silent for all of it.


class Door(NamedTuple):
    scheme: str
    place: Bind
    path: str
    finding: str  # if it is open
    is_ours: bool = True
    sign: bytes = b""  # in the body of what must not answer; with none, any API's status shows it

    def is_open(self) -> bool:
        """An accepted connection is not enough, since some firewalls accept every one."""
        anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
        url = f"{self.scheme}://{self.place}{self.path}"
        with (
            suppress(httpx.HTTPError, ssl.SSLError),
            httpx.Client(verify=anyone, trust_env=False, timeout=_WAIT_SECONDS) as client,
            client.stream("GET", url, headers={"Host": "localhost"}) as reply,
        ):
            if not self.sign:
                return reply.status_code in (200, 401)
            return reply.status_code == 200 and self.sign in next(reply.iter_bytes(4096), b"")
        return False


def plain_http(address: str, port: int) -> Door:
    place = Bind(address=address, port=port)
    finding = (
        f"{place} answers plain HTTP, in which anyone on the way could read a key. Remove what "
        "forwards that port to the gateway, or make it pass TLS through."
    )
    return Door("http", place, "/api/version", finding)


def host_doors(
    roster: Roster, addresses: Mapping[str, str], ollama_ports: Mapping[str, int]
) -> Iterator[Door]:
    members = {member.host: member for member in roster.members}
    for host, address in addresses.items():
        ollama = Bind(address=address, port=ollama_ports.get(host, DEFAULT_PORT))
        finding = (
            f"Ollama on {host} answers at {ollama} with no key. Stop what opens that port, such "
            "as a port forward, another proxy or a second Ollama."
        )
        yield Door("http", ollama, "/api/version", finding, host in members, b'"version"')
        if host in members:
            relay = Bind(address=address, port=members[host].port)
            finding = (
                f"The relay on {host} answers at {relay} without the gateway's certificate. Run "
                f"site.yml for {host} to restore it, and stop any other proxy on that port."
            )
            yield Door("https", relay, "/relay/member", finding, sign=b'"format"')


def is_this_machine(address: str) -> bool:
    """Only its own addresses can be bound. From here, a port on loopback would look open."""
    with suppress(OSError):
        family, kind, _, _, place = socket.getaddrinfo(address, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(place)
            return True
    return False
