#!/usr/bin/python
"""Read everything that planning needs from a host, in one call."""

from __future__ import annotations

DOCUMENTATION = r"""
module: ollama_survey
short_description: Survey a host for Ollama
description:
  - Internal to the role C(ollama_deploy.core.ollama).
  - Returns the OS, RAM, GPUs, disks and any existing Ollama, but no value that may be a secret.
author: The ollama-deploy maintainers (!UNKNOWN)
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
  allow_from:
    description: Networks to find the host's routes to.
    type: list
    elements: str
    default: []
  show:
    description: Full names of stored models, whose keys and tensors are needed to size them.
    type: list
    elements: str
    default: []
  usage:
    description: Whether to add C(survey.usage), from the log and each name, for C(status).
    type: bool
    default: false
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

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import machine, processes, stored
from ..module_utils.amd import amd_facts, radeon_facts
from ..module_utils.api import Api, ApiError
from ..module_utils.confinement import confinement_facts
from ..module_utils.gpu_history import gpu_history
from ..module_utils.haproxy import installed_proxies, relay_facts
from ..module_utils.holders import name_holders
from ..module_utils.last_pass import standing_pass
from ..module_utils.layout import GENERATION, UNIT
from ..module_utils.live import last_loads, look_at_server
from ..module_utils.names import Names
from ..module_utils.nvidia import nvidia_facts
from ..module_utils.obstacles import find_obstacles
from ..module_utils.ownership import account_facts
from ..module_utils.release import Release
from ..module_utils.routes import route_facts
from ..module_utils.runners import loaded_rows
from ..module_utils.server import Server, current_server
from ..module_utils.speeds import last_speeds
from ..module_utils.store import Store
from ..module_utils.store_facts import store_facts
from ..module_utils.system import Facts, HostError, explain, read_text
from ..module_utils.systemd import memory_caps
from ..module_utils.unit_files import read_unit
from ..module_utils.usage import usage_facts
from ..module_utils.volume import volume_facts


def ask_server(server: Server, record: Facts) -> tuple[Names | None, Facts]:
    names, listeners, pids = None, server.listeners(), processes.family(server.pid)
    facts: Facts = {"route": server.route, "pids": pids}
    facts["anonymous_bytes"] = processes.anonymous_bytes(pids)
    if url := server.url(listeners):
        names, live = look_at_server(server, Api(url), served_names(record))
        facts.update(live=live, version=live["version"], listeners=live["listeners"])
    else:
        facts["listeners"] = name_holders(listeners)
    if names:
        with suppress(ApiError):
            facts["loaded"] = loaded_rows(server.pid, names)
            facts["last_pass"] = standing_pass(server, names) or {}
            if record.get("backend") and not facts["loaded"]:
                facts["live"]["last_loads"] = last_loads(server, names, served_names(record))
    return names, facts


def served_names(record: Facts) -> list[str]:
    with suppress(HostError, OSError):  # The facts on the store tell of that.
        if record:
            ledger = Store(record["store"]).ledger
            return sorted(ledger.served or ledger.listed)
    return []


def checkpoint_damage() -> str | None:
    try:
        stored.CHECKPOINT_INDEX.read()
    except HostError as error:  # It stops a deployment, but not an uninstall.
        return str(error)
    return None


def machine_facts(params: Facts, account: Facts) -> Facts:
    """Those that do not depend on the running server."""
    gpus = machine.pci_devices(machine.DISPLAY_CLASS)
    return {
        "system": machine.operating_system(),
        "memory": machine.memory(),
        "packages": machine.packages_of_interest(),
        "gpus": gpus,
        "amd": amd_facts(gpus, account),
        "radeon": radeon_facts(gpus, account),
        "nvidia": nvidia_facts(gpus),
        "confinement": confinement_facts(),
        "memory_caps": {"native": memory_caps(UNIT), "docker": memory_caps("system.slice")},
        "release": Release.current().facts(),
        "docker": machine.docker(),
        "network": route_facts(params["allow_from"]),
        "unmounted": machine.unmounted(),
        "volume": params["volume"] and volume_facts(params["volume"], params["volume_mount"]),
    }


def survey(params: Facts) -> Facts:
    generation = read_text(GENERATION)  # first, so that any later change shows in it
    unit, record = read_unit(), stored.RECORD.read()
    account = account_facts(unit.user)
    with ThreadPoolExecutor(1) as pool:  # while the live look waits for its token
        of_machine = pool.submit(machine_facts, params, account)
        names, server_facts = ask_server(server := current_server(), record)
    home = unit.environment.get("HOME") or account["home"]
    default_store = f"{home.rstrip('/')}/.ollama/models"
    named = [found.value for found in unit.assignments if found.name == "OLLAMA_MODELS"]
    stores = {default_store, params["models_dir"], record.get("store"), *named}
    homes, usual = machine.login_homes(), record.get("store") or default_store
    stores.update(str(path) for home in homes for path in Path(home).glob(".ollama/models"))
    return {
        **of_machine.result(),
        "gpu_history": gpu_history(server, record),
        "account": account,
        **unit.facts(),
        "obstacles": find_obstacles(Release.current(), [path for path in stores if path]),
        "server": server_facts,
        "homes": homes,
        "default_store": default_store,
        "stores": {
            path: store_facts(
                Store(path), names if server.uses_store(Path(path)) else None, params["show"]
            )
            for path in stores
            if path
        },
        "record": record or None,
        "proxies": installed_proxies(),
        **relay_facts(),
        "speeds": last_speeds(),
        "usage": usage_facts(server, names, stores, usual) if params["usage"] else {},
        "generation": generation,
        "checkpoint_damage": checkpoint_damage(),
        "notes": list(stored.damage_notes.values()),  # last, once every file has been read
    }


def main() -> None:
    module = AnsibleModule(
        {
            "models_dir": {"type": "str"},
            "volume": {"type": "str"},
            "volume_mount": {"type": "str", "default": "/mnt/ollama"},
            "allow_from": {"type": "list", "elements": "str", "default": []},
            "show": {"type": "list", "elements": "str", "default": []},
            "usage": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(changed=False, survey=survey(module.params))
    except (HostError, OSError) as error:
        module.fail_json(msg=explain(error))


if __name__ == "__main__":
    main()
