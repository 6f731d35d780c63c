"""What a command's playbook saw of each gateway, and so what state each host behind it is in."""

from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict

from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.pools import Pool
from ollama_deploy.gateway.roster import Member, Roster
from ollama_deploy.ssh.ansible_command import with_vault_advice
from ollama_deploy.ssh.fleet import HostOutcome

SERVING, STEPPED_OUT, UNVERIFIED = "serving", "stepped out", "unverified"
DEAD, NOT_JOINED, UNKNOWN = "dead", "not yet joined", "unknown"
RUN = "Run site.yml"


class _Seen(Frozen):
    model_config = ConfigDict(extra="ignore")


class RelayAnswer(_Seen):
    error: str | None = None
    address: str | None = None
    member: Member | None = None
    health: int | None = None
    state: str | None = None  # the relay's own word for it


class ProxyFacts(_Seen):
    installed: bool = False
    active: bool = False
    stored: Roster | None = None
    certificates: dict[str, str] = {}
    servers: dict[str, dict[str, Any]] = {}  # by backend
    members: dict[str, RelayAnswer] = {}


class GatewayState(_Seen):
    host: str
    failure: str | None = None
    ca_file: str | None = None
    inventory_members: tuple[str, ...] = ()
    wanted: dict[str, Any] | None = None  # fields of a roster, as the inventory has them now
    keys_differ: bool = False
    proxy: ProxyFacts | None = None

    @property
    def roster(self) -> Roster | None:
        return self.proxy.stored if self.proxy else None

    @property
    def members(self) -> dict[str, Member]:
        """Those that it sends requests to, whatever the inventory says now."""
        return {member.host: member for member in self.roster.members} if self.roster else {}

    @property
    def is_absent(self) -> bool:
        return bool(self.proxy and not self.proxy.installed and not self.failure)

    @property
    def needed_ca_file(self) -> str | None:
        return self.ca_file if self.roster and not self.roster.has_own_certificate else None

    def outage(self) -> tuple[str, str] | None:
        """A word and a sentence, if nothing more can be said of what it serves."""
        if self.failure or not self.proxy:
            return UNKNOWN, with_vault_advice(self.failure or "The gateway could not be read.")
        if self.is_absent:
            return "not deployed", f"The gateway has not been deployed. {RUN}."
        if not self.proxy.active:
            why = f"{RUN}, which starts it or says why it cannot."
            return "stopped", f"The gateway is not running. {why}"
        if not self.roster:
            return UNKNOWN, f"The gateway's record of its hosts cannot be read. {RUN}."
        return None

    def answer(self, host: str) -> RelayAnswer | None:
        return self.proxy.members.get(host) if self.proxy else None

    def state(self, host: str) -> str:
        if host not in self.members:
            return NOT_JOINED if self.roster or self.is_absent else UNKNOWN
        if not (answer := self.answer(host)):  # The inventory has dropped it.
            return UNKNOWN
        if self.death(host):
            return DEAD
        if answer.health == 200:
            return SERVING
        return UNVERIFIED if answer.state == UNVERIFIED else STEPPED_OUT

    def death(self, host: str) -> str | None:
        """Why the gateway can send this member nothing."""
        if not (answer := self.answer(host)):
            return None
        if answer.error:
            return f"The gateway cannot reach {host}: {answer.error}."
        if answer.address != (known := self.members[host].address):
            return f"The gateway looks for {host} at {known}, and it is at {answer.address}. {RUN}."
        if answer.health not in (200, 404):
            return f"Ollama is not running on {host}. {RUN}."
        return None

    def loss(self, pool: Pool) -> str | None:
        """A host that has stepped out is live, since it holds requests until it is back."""
        if all(self.state(member.host) == DEAD for member in pool.members):
            return f"No live host serves {pool.name}, so its requests get a 503."
        return None


def gateway_named(outcome: HostOutcome) -> str | None:
    return outcome.results.get("gateway", {}).get("host") or None


def gateway_states(outcomes: Iterable[HostOutcome]) -> dict[str, GatewayState]:
    """By the gateway's host. Each host behind one reports it, and the first that could is used."""
    gateways: dict[str, GatewayState] = {}
    for outcome in outcomes:
        if (name := gateway_named(outcome)) and (name not in gateways or gateways[name].failure):
            gateways[name] = GatewayState.model_validate(outcome.results["gateway"])
    return gateways
