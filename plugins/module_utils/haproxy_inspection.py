"""The facts of a host's gateway or relay. Nothing here changes anything, or takes the lock."""

from __future__ import annotations

import re

from . import processes, stored
from .api import Api
from .haproxy import ProxyService, text_digest
from .haproxy_members import ask_members
from .haproxy_package import haproxy_version
from .haproxy_workers import Workers
from .holders import name_holders
from .machine import operating_system
from .system import Facts, read_text

CREDENTIAL_FILES = {"authority": "ca.crt", "client_bundle": "client.pem"}
_PEM = (".pem", ".crt")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


def inspect_proxy(
    role: str,
    port: int,
    members: list[Facts] | None = None,
    credentials: Facts | None = None,
    url: str | None = None,
) -> Facts:
    proxy = ProxyService(role)
    generation = proxy.generation()  # first, so that any later change shows in it
    files = proxy.own_files()
    installed = {part: files.get(name, "") for part, name in CREDENTIAL_FILES.items()}
    facts = {
        "installed": proxy.is_installed,
        "active": proxy.is_active(),
        "generation": generation,
        "stored": (proxy.stored.read() or None) if proxy.is_installed else None,
        "system": operating_system(),
        "haproxy": haproxy_version(),
        "has_ipv6": bool(read_text("/proc/net/if_inet6")),
        "obstacle": proxy.obstacle(),
        "port_holders": port_holders(proxy, port),
        "certificates": public_certificates(files),
        "map_digests": {name: text_digest(files[name]) for name in files if name.endswith(".map")},
        "servers": Workers(proxy.run_dir).servers(),
        "members": ask_members(members or [], credentials or installed),
        "notes": list(stored.damage_notes.values()),
    }
    if url:
        facts["listings"] = Api(url).call("/api/tags").get("models") or []
        facts["version"] = Api(url).version(timeout=30)
    return {"proxy": facts}


def public_certificates(files: dict[str, str]) -> dict[str, str]:
    """Of each bundle, the certificate and its chain."""
    found = {name: _CERTIFICATE.findall(files[name]) for name in files if name.endswith(_PEM)}
    return {name: "\n".join([*chain, ""]) for name, chain in found.items() if chain}


def port_holders(proxy: ProxyService, port: int) -> list[Facts]:
    """Others that listen on it."""
    sockets = [found | {"ours": False} for found in processes.listeners() if found["port"] == port]
    # In a container, even root may not see a worker's sockets.
    ports = proxy.receipt.read().get("ports") or [port] * proxy.has_our_unit  # if that is lost
    may_be_ours = port in ports and proxy.is_active()
    return [
        found
        for found in name_holders(sockets)
        if found["port"] == port and found.get("unit") != proxy.unit
        if found.get("is_published") or found["pid"] or not may_be_ours
    ]
