"""The host's addresses, and its routes to some networks, from the kernel. No packet is sent."""

from __future__ import annotations

import ipaddress
import json
from collections.abc import Sequence

from .system import Facts, attempt


def route_facts(networks: Sequence[str]) -> Facts:
    """Empty for a private server, which has no networks and so runs no command."""
    if not networks:
        return {}
    return {
        "addresses": [
            {
                "address": found["local"],
                "device": link["ifname"],
                "is_tunnel": "POINTOPOINT" in link["flags"],
                "expires": bool(found.get("temporary") or found.get("deprecated")),
            }
            for link in _ip("address", "show", "up")
            for found in link.get("addr_info", ())
            if found.get("scope") == "global"
        ],
        "routes": {
            network: {"source": route.get("prefsrc"), "gateway": route.get("gateway")}
            for network in networks
            for route in _ip("route", "get", str(next(iter(ipaddress.ip_network(network).hosts()))))
        },
    }


def _ip(*arguments: str) -> list[Facts]:
    """It fails where there is no route, as to an IPv6 network from a host without IPv6."""
    found = attempt("ip", "-json", *arguments)
    return [] if found.returncode else list(json.loads(found.stdout))
