"""The scenario's hosts and their inventory. Run as a program, this starts them.

front    The gateway, and a host of CHAT. Its owner's own HAProxy was there first.
small    The other host of CHAT. Alone, the two would take different quants and contexts.
single   The only host of EMBEDDER, so nobody can stand in for it while it restarts.
"""

import hashlib
import json
import os
import ssl
import sys
from pathlib import Path
from typing import Any

import httpx
import yaml

from tests.lab import PREVIOUS_VERSION, standing
from tests.lab.commands import run
from tests.lab.controller import Run
from tests.lab.gateway_clients import Access
from tests.lab.inventory import write_inventory
from tests.lab.lab import Lab

CHAT, EMBEDDER = "chat:latest", "embedder:latest"
SMALL_RAM, SMALL_CONTEXT, FULL_CONTEXT = "665MiB", 6144, 8192
KEYS = {
    name: hashlib.sha1(name.encode()).hexdigest()
    for name in ("laptop", "ci", "webui", "revoked", "added", "admin")
}
# Without it, the distribution's unit for HAProxy cannot start, and ours are not sandboxed.
_PRIVILEGES = {"capabilities": ["SYS_ADMIN"]}
_OWNERS_FRONTEND = """
frontend owners
    bind :8080
    http-request return status 200 content-type text/plain string "the owner's page"
"""
_OWNERS_STATE = """
systemctl show --property=MainPID,ActiveState,UnitFileState,DropInPaths haproxy
pgrep --parent $(systemctl show --property=MainPID --value haproxy)
find /etc/haproxy /etc/default/haproxy -type f -printf '%p %s %T@ %m\\n' | sort
curl --silent --fail localhost:8080
"""


def keys(*names: str) -> dict[str, str]:
    return {name: KEYS[name] for name in names}


def scenario_directory() -> Path:
    return Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])


class Fleet:
    def __init__(self) -> None:
        self.lab = Lab(scenario_directory() / "lab")
        self.lab.hosts += standing.hosts(self.lab.directory)
        self.front, self.small, self.single = self.lab.hosts
        self.inventory = self.lab.directory / "inventory"
        self.authority = self.lab.directory / "authority"
        self.url = f"https://{self.front.address}"

    def declare(self, **changes: Any) -> None:
        """Edit the inventory, and give it the hosts' present addresses."""
        variables = yaml.safe_load((self.inventory / "group_vars/ollama.yml").read_text())
        write_inventory(self.inventory, [self.front, self.small, self.single], variables | changes)

    def address_by_aliases(self) -> None:
        """Until the next `declare`, only each host's SSH options say where it is."""
        path = self.inventory / "hosts.yml"
        listed = yaml.safe_load(path.read_text())
        for name, own in listed["ollama"]["hosts"].items():
            own["ansible_ssh_common_args"] += f" -o HostName={own['ansible_host']}"
            own["ansible_host"] = f"{name}.invalid"
        path.write_text(yaml.safe_dump(listed))

    def playbook(self, name: str = "site.yml", *arguments: str) -> Run:
        """As talkative as it can be. It inherits ANSIBLE_LOG_PATH, so that is all logged."""
        result = self.lab.start_playbook(self.inventory, name, "--diff", "-vvv", *arguments).wait()
        print(*result.failures, result.recap, sep="\n")
        return result

    def command(self, *arguments: str) -> Any:
        program = Path(sys.prefix, "bin/ollama-deploy")
        return json.loads(run(program, *arguments, "--json", "-i", self.inventory).stdout)

    def access(self, client: str) -> Access:
        trust = ssl.create_default_context(cafile=self.authority / "ca.pem")
        return Access(self.url, KEYS[client], trust)

    def request(self, client: str, path: str, method: str = "GET", **body: Any) -> httpx.Response:
        with self.access(client).session() as session:
            return session.request(method, path, json=body or None)

    def relaunch_small(self) -> None:
        """A bare host of the same name, with another address and host key."""
        self.small.remove()
        self.small = self.lab.start_host(self.small.name, ram=SMALL_RAM, **_PRIVILEGES)
        self.declare()

    def owners_haproxy(self) -> str:
        """Its processes, its files and its answer."""
        return self.front.run(_OWNERS_STATE).stdout


def launch() -> None:
    standing.up(scenario_directory() / "lab", 3, ram="4GiB", **_PRIVILEGES)
    fleet = Fleet()
    fleet.small.set_ram(SMALL_RAM)
    fleet.front.run(
        "apt-get update; apt-get install --yes --no-install-recommends haproxy\n"
        "cat >>/etc/haproxy/haproxy.cfg; systemctl restart haproxy",
        stdin=_OWNERS_FRONTEND,
    )
    (fleet.lab.directory / "owners-haproxy").write_text(fleet.owners_haproxy())

    # So small a model may not stop by itself.
    parameters = {"num_predict": 16, "temperature": 0}
    fleet.declare(
        ollama_version=PREVIOUS_VERSION,
        ollama_models=[{"name": "smol:135m", "serve_as": CHAT, "parameters": parameters}],
        ollama_parallel=1,
        ollama_gateway_host=fleet.front.name,
        ollama_gateway_keys=keys("laptop", "ci", "webui", "revoked"),
        ollama_gateway_admin_keys=keys("admin"),
        ollama_gateway_ca_dir=str(fleet.authority),
    )
    (fleet.inventory / "host_vars").mkdir()
    (fleet.inventory / f"host_vars/{fleet.single.name}.yml").write_text(
        yaml.safe_dump({"ollama_models": [{"name": "minilm", "serve_as": EMBEDDER}]})
    )


if __name__ == "__main__":
    launch()
