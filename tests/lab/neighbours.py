"""Test hosts as each other's neighbours on the lab's bridge."""

import contextlib
import secrets
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from tests.lab.host import Host

KNOCK = """
import socket, sys, time
address, *ports = sys.argv[1:]
print("started", flush=True)
while True:
    for port in ports:
        try:
            socket.create_connection((address, port), timeout=0.01).close()
            print(port, flush=True)
        except OSError:
            pass
    time.sleep(0.002)
"""


class Neighbour(NamedTuple):
    host: Host
    ipv6: str


def add_ipv6(host: Host, number: int) -> Neighbour:
    """The bridge has only IPv4, but carries any frame. Each lab gets its own private prefix."""
    address = f"fd00:{zlib.crc32(bytes(host.private_key)) % 0xFFFF + 1:x}::{number}"
    host.run(f"ip address replace {address}/64 dev eth0 nodad")
    return Neighbour(host, address)


def can_connect(host: Host, address: str, port: int = 11434) -> bool:
    attempt = f"timeout 2 bash -c ': </dev/tcp/{address}/{port}'"
    return host.run(attempt, check=False).returncode == 0


@contextlib.contextmanager
def knocking(host: Host, address: str, *ports: int) -> Iterator[set[int]]:
    """Try the ports many times a second. Afterwards the set holds those that ever let us in."""
    unit, opened = f"knock-{secrets.token_hex(4)}", set[int]()
    host.write("/run/knock.py", KNOCK)
    command = f"python3 /run/knock.py {address} {' '.join(map(str, ports))}"
    host.run(f"systemd-run --unit={unit} --property=StandardOutput=file:/run/{unit} {command}")
    host.wait_until(f"grep -qs started /run/{unit}")
    try:
        yield opened
    finally:
        host.run(f"systemctl stop {unit}")  # which fails if it had died
        opened.update(map(int, host.read(f"/run/{unit}").split()[1:]))
