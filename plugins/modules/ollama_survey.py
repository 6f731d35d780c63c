#!/usr/bin/python
"""Read everything that planning needs from a host, in one call."""

DOCUMENTATION = r"""
module: ollama_survey
short_description: Survey a host for Ollama
description:
  - Returns the OS, kernel, RAM, GPUs, free disk and the state of any existing Ollama.
  - Changes nothing. Of the service's environment, only Ollama's tuning variables are returned with
    their values, since any other may be a secret.
author: The ollama-deploy maintainers
options:
  models_dir:
    description: A model store to look at, beside those that the host already names.
    type: str
  volume:
    description: A block device to look at.
    type: str
  volume_mount:
    description: Where O(volume) should be mounted.
    type: str
    default: /mnt/ollama
"""

EXAMPLES = r"""
- name: Survey the host
  ollama_deploy.core.ollama_survey:
  register: surveyed
"""

RETURN = r"""
survey:
  description: Raw facts, for the P(ollama_deploy.core.ollama_plan#filter) filter.
  type: dict
  returned: always
"""

import hashlib
import ipaddress
import re
import stat
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import layout, machine, processes
from ..module_utils.amd import amd_facts
from ..module_utils.api import Api, ApiError
from ..module_utils.apt_locks import apt_holder
from ..module_utils.last_pass import passed_plan
from ..module_utils.names import Names
from ..module_utils.nvidia import nvidia_facts
from ..module_utils.release import Release
from ..module_utils.server import Server, look
from ..module_utils.staleness import reason_to_restart
from ..module_utils.store import Store
from ..module_utils.store_facts import store_facts
from ..module_utils.system import Facts, HostError, read_json, read_text
from ..module_utils.unit_files import read_unit
from ..module_utils.volume import volume_facts

SECRET = re.compile(r":\S+@|KEY|TOKEN|SECRET|PASS|AUTH|Bearer")


def running_server() -> tuple[Server, Names | None, Facts]:
    names = None
    native, container = look("native"), look("docker")
    in_docker = container.pid or (container.enabled and not native.pid)
    server, rival = (container, native) if in_docker else (native, container)
    route = "docker" if in_docker else "native"
    listeners, pids = server.listeners(), processes.family(server.pid)
    facts: Facts = {
        "route": route,
        "listeners": listeners,
        "pids": pids,
        "anonymous_bytes": processes.anonymous_bytes(pids),
    }
    if own := next((listener for listener in listeners if listener["ours"]), None):
        address = ipaddress.ip_address(own["address"])
        host = "127.0.0.1" if address.is_unspecified else str(address)
        api = Api(
            f"http://[{host}]:{own['port']}" if ":" in host else f"http://{host}:{own['port']}"
        )
        with suppress(ApiError):
            facts.update(loaded=api.loaded(), version=api.version(), url=f"http://{api.address}")
            facts["is_current"] = server.enabled and not (
                rival.in_use or reason_to_restart(server, api, outdated=False)
            )
            evidence = server.evidence(facts["version"], listeners)
            facts["evidence"] = {**evidence, "passed_before": True}
            names = Names(api)
            facts["passed_plan"] = passed_plan(server, names)
    return server, names, facts


def checksums(files: dict[str, Path]) -> dict[str, str]:
    """Of the public files whose owner and mode are still ours. A secret's would give it away."""
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest()
        for name, path in files.items()
        if name in ("drop_in", "compose", "compose_unit", "firewall_rules")
        and path.is_file()
        and (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (0, 0o644)
    }


def survey(params: Facts) -> Facts:
    unit, record, gpus = read_unit(), read_json(layout.RECORD), machine.display_devices()
    account = machine.account(unit.user)
    server, names, server_facts = running_server()
    home = unit.environment.get("HOME") or account["home"]
    default_store = f"{home.rstrip('/')}/.ollama/models"
    named = [found.value for found in unit.assignments if found.name == "OLLAMA_MODELS"]
    stores = {default_store, params["models_dir"], record.get("store"), *named}
    homes = machine.login_homes()
    stores.update(str(path) for home in homes for path in Path(home).glob(".ollama/models"))
    files = layout.managed_files()
    return {
        "system": machine.operating_system(),
        "memory": machine.memory(),
        "packages": machine.packages(),
        "apt_is_busy": apt_holder() is not None,
        "gpus": gpus,
        "amd": amd_facts(gpus, account),
        "nvidia": nvidia_facts(gpus),
        "account": account,
        "unit_exists": unit.exists,
        "unit_commands": unit.commands,
        "unit_masked": unit.exists and not read_text(unit.files[0]),
        "assignments": [assignment.facts() for assignment in unit.assignments],
        "release": Release.of(unit).facts(),
        "server": server_facts,
        "docker": machine.docker(),
        "homes": homes,
        "default_store": default_store,
        "stores": {
            path: store_facts(
                Store(path), names if server.uses_store(Path(path)) else None, unit.user
            )
            for path in stores
            if path
        },
        "unmounted": machine.unmounted(),
        "volume": params["volume"] and volume_facts(params["volume"], params["volume_mount"]),
        "record": record or None,
        "paths": {name: str(path) for name, path in files.items()},
        "checksums": checksums(files),
        "may_hold_secrets": [n for n, path in files.items() if SECRET.search(read_text(path))],
        "present": [name for name, path in files.items() if path.exists()],
    }


def main() -> None:
    module = AnsibleModule(
        {
            "models_dir": {"type": "str"},
            "volume": {"type": "str"},
            "volume_mount": {"type": "str", "default": "/mnt/ollama"},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(changed=False, survey=survey(module.params))
    except HostError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
