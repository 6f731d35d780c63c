"""Which hosts stand behind a gateway, and what each of them serves.

Both are stored on hosts, so every later release must read them, and may only add optional keys.
"""

from typing import Any

from pydantic import ConfigDict

from ollama_deploy.frozen import Frozen


class MemberModel(Frozen):
    model_config = ConfigDict(extra="ignore")

    name: str  # the served name as Ollama lists it, always with a tag
    tag: str  # that it was made from
    weights: str  # the digest of the weights in the tag's registry
    quant: str
    context: int
    slots: int
    load_seconds: int  # the longest that a load may take
    capabilities: tuple[str, ...] = ()
    listing: dict[str, Any] = {}  # its row in the host's /api/tags


class Member(Frozen):
    """An Ollama host as it was last verified. Its relay tells the gateway this."""

    model_config = ConfigDict(extra="ignore")

    host: str  # its name in the inventory
    address: str  # of its relay, from the gateway
    port: int
    version: str  # of Ollama
    models: tuple[MemberModel, ...]
    gateway: str | None = None  # its host, which a run tells if the inventory names another


class Roster(Frozen):
    """A gateway as a run left it. It holds no secret."""

    model_config = ConfigDict(extra="ignore")

    name: str  # the host name or address that clients use
    port: int
    authority: str  # the fingerprint of the private authority's public key
    has_own_certificate: bool = False  # the user's, so that clients do not need ca.pem
    allow_from: tuple[str, ...] = ()
    clients: tuple[str, ...] = ()  # the names of the keys
    admins: tuple[str, ...] = ()
    members: tuple[Member, ...] = ()

    @property
    def url(self) -> str:
        host = f"[{self.name}]" if ":" in self.name else self.name
        return f"https://{host}" if self.port == 443 else f"https://{host}:{self.port}"
