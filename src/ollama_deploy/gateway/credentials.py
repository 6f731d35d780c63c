"""The certificates and keys that one proxy is given."""

import hashlib

from pydantic import Field

from ollama_deploy.frozen import Frozen


class GatewayCredentials(Frozen):
    """Each is PEM. A bundle is a certificate, its chain, and then its private key."""

    authority: str  # the private authority's certificate
    server_bundle: str = Field(repr=False)  # shown to clients
    client_bundle: str = Field(repr=False)  # shown to relays


class RelayCredentials(Frozen):
    authority: str
    server_bundle: str = Field(repr=False)  # for relay_identity(host), shown to the gateway


def relay_identity(host: str) -> str:
    """The name in a relay's certificate. It is not an address, so a VM keeps it when it moves."""
    return f"relay-{hashlib.sha256(host.encode()).hexdigest()[:16]}.invalid"
