"""One gateway in one run: look at its host, then bring it to the inventory, or take it away."""

import hashlib
import json
import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ollama_deploy.deploy.installation import require_supported
from ollama_deploy.deploy.ports import require_free_port
from ollama_deploy.errors import DeployError
from ollama_deploy.gateway import membership
from ollama_deploy.gateway.authority import Authority, authority_folder, open_authority
from ollama_deploy.gateway.credentials import GatewayCredentials, relay_identity
from ollama_deploy.gateway.front import key_map, render_gateway
from ollama_deploy.gateway.membership import FleetHost
from ollama_deploy.gateway.own_certificate import Decrypt, own_name, read_own_bundle
from ollama_deploy.gateway.roster import Member, Roster
from ollama_deploy.inventory.gateway import parse_host_name
from ollama_deploy.inventory.keys import require_distinct
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.ssh.login import Login
from ollama_deploy.survey import Listener, System

Data = Mapping[str, Any]
OnHost = Callable[[str, Data], Data]  # runs a step of the module ollama_proxy, given its options
_TRIES = 5


def call(on_host: OnHost, step: str, **options: object) -> Data:
    if (result := on_host(step, options)).get("failed"):
        raise DeployError(result["msg"])
    return result


@dataclass
class Rollout:
    on_host: OnHost
    host: str
    login: Login
    inventory: Sequence[FleetHost]
    folders: Sequence[str]  # where a relative path to the user's certificate may start
    decrypt: Decrypt
    check_mode: bool

    @cached_property
    def settings(self) -> Settings:
        return membership.shared_settings(self.host, self.inventory)

    @cached_property
    def address(self) -> str:
        """Where the controller reaches the gateway's host."""
        return membership.ssh_address(self.login) or socket.gethostname()

    @cached_property
    def name(self) -> str:
        settings, address = self.settings, str(parse_host_name(self.address))
        if settings.gateway_name or not settings.gateway_certificate:
            return settings.gateway_name or address
        files = settings.gateway_certificate, settings.gateway_certificate_key
        return own_name(*files, address, self.folders, self.decrypt)

    @cached_property
    def own_bundle(self) -> str | None:
        certificate, key = self.settings.gateway_certificate, self.settings.gateway_certificate_key
        if not certificate:
            return None
        return read_own_bundle(certificate, key, self.name, self.folders, self.decrypt)

    @property
    def ca_file(self) -> Path:
        return authority_folder(self.settings) / "ca.pem"

    def inspect(self) -> Data:
        return self._inspect()

    def ask_relays(self, found: Data, credentials: GatewayCredentials | None = None) -> Data:
        """Inspect it again, with each relay's answer. The default is the installed credentials."""
        relays = membership.relay_addresses(self.host, stored_members(found), self.inventory)
        members = [
            {"host": host, "addresses": addresses, "port": port, "identity": relay_identity(host)}
            for host, (addresses, port) in relays.items()
        ]
        shown = credentials and credentials.model_dump(include={"authority", "client_bundle"})
        return self._inspect(members=members, credentials=shown)

    def members(self, found: Data) -> tuple[Member, ...]:
        return membership.still_behind(self.host, stored_members(found), self.inventory)

    def require_possible(self, found: Data) -> None:
        """Every refusal that can be known, before any host is changed."""
        require_supported(System.model_validate(found["system"]))
        if found["obstacle"]:
            raise DeployError(found["obstacle"])
        holders = map(Listener.model_validate, found["port_holders"])
        require_free_port(self.settings.gateway_port, holders, "ollama_gateway_port")
        self._authority(found, may_write=False).gateway_credentials(self.name, self.own_bundle)

    def update(self, leaving: Collection[str] = ()) -> tuple[Data, Roster, Data]:
        """Returns the change, the roster now in force, and each relay's answer."""
        require_distinct(*self._keys, needs_one=True)
        found = self.inspect()
        authority = self._authority(found, may_write=not self.check_mode)
        credentials = authority.gateway_credentials(self.name, self.own_bundle)
        for _try in range(_TRIES):
            found = self.ask_relays(found, credentials)
            roster = self._roster(found, authority, leaving)
            change = self._set_up(found, roster, credentials)
            if not change.get("stale"):
                actions = [*authority.actions, *_comings_and_goings(found, roster)]
                actions += change["actions"]
                return {**change, "actions": actions}, roster, found["members"]
        raise DeployError("Other runs keep changing it. Let them end, and run again.")

    def remove(self) -> Data:
        seconds = self.settings.drain_seconds
        return call(self.on_host, "remove", role="gateway", drain_seconds=seconds)

    def keys_differ(self, found: Data) -> bool:
        wanted = hashlib.sha256(key_map(*self._keys).encode()).hexdigest()
        return bool(found["installed"]) and found["map_digests"].get("keys.map") != wanted

    @property
    def _keys(self) -> tuple[dict[str, str], dict[str, str]]:
        return self.settings.gateway_keys, self.settings.gateway_admin_keys

    def _inspect(self, **asking: object) -> Data:
        port = self.settings.gateway_port
        return dict(call(self.on_host, "inspect", role="gateway", port=port, **asking)["proxy"])

    def _authority(self, found: Data, *, may_write: bool) -> Authority:
        expected = (found["stored"] or {}).get("authority")
        folder = authority_folder(self.settings)
        return open_authority(folder, may_write=may_write, expected=expected)

    def _roster(self, found: Data, authority: Authority, leaving: Collection[str]) -> Roster:
        settings = self.settings
        planned = [host.joined for host in self.inventory if host.joined and self.check_mode]
        return Roster(
            name=self.name,
            port=settings.gateway_port,
            authority=authority.fingerprint,
            has_own_certificate=bool(settings.gateway_certificate),
            allow_from=settings.gateway_allow_from,
            clients=tuple(sorted(settings.gateway_keys)),
            admins=tuple(sorted(settings.gateway_admin_keys)),
            members=membership.choose_members(
                self.members(found), found["members"], planned, leaving
            ),
        )

    def _set_up(self, found: Data, roster: Roster, credentials: GatewayCredentials) -> Data:
        files = render_gateway(roster, credentials, *self._keys, has_ipv6=found["has_ipv6"])
        stored = {"format": 1, **roster.model_dump(mode="json")}
        return call(
            self.on_host,
            "set_up",
            role="gateway",
            files=files | {"roster.json": json.dumps(stored, indent=1, sort_keys=True) + "\n"},
            port=roster.port,
            wait_seconds=self.settings.boot_wait_seconds,
            generation=found["generation"],
        )


def stored_members(found: Data) -> tuple[Member, ...]:
    return Roster.model_validate(found["stored"]).members if found["stored"] else ()


def _comings_and_goings(found: Data, roster: Roster) -> list[str]:
    before = {member.host for member in stored_members(found)}
    after = {member.host for member in roster.members}
    return [
        *(f"put {host} behind the gateway" for host in sorted(after - before)),
        *(f"take {host} off the gateway" for host in sorted(before - after)),
    ]
