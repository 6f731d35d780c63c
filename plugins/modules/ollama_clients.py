#!/usr/bin/python
"""Read what a host serves now, and where. It loads no model, and asks none a question."""

from __future__ import annotations

DOCUMENTATION = r"""
module: ollama_clients
short_description: Read what a deployed server offers to its clients
description:
  - Internal to C(ollama-deploy clients).
author: The ollama-deploy maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Read what the host serves
  ollama_deploy.core.ollama_clients:
  register: served
"""

RETURN = r"""
serving:
  description: Raw facts. Only C(record) is there unless a deployed server is listening.
  type: dict
  returned: always
"""

import re

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import processes, stored
from ..module_utils.api import Api
from ..module_utils.firewall import firewall_facts
from ..module_utils.last_pass import LAST_PASS
from ..module_utils.layout import PRELOAD_PLAN
from ..module_utils.names import Names, full_name
from ..module_utils.routes import route_facts
from ..module_utils.server import current_server
from ..module_utils.speeds import last_speeds
from ..module_utils.store import Store
from ..module_utils.system import Facts, HostError, explain, read_json

TIMERS = ("OLLAMA_KEEP_ALIVE", "OLLAMA_LOAD_TIMEOUT")


def describe_name(names: Names, name: str) -> Facts:
    versions, row = names.versions(name), names.row(name)
    return {
        "spelling": row["name"],
        "size_bytes": row["size"],
        "modified_at": row["modified_at"],
        "weights": sorted(names.weights(name)),
        "parents": sorted(names.parents(name)),
        "parameters": versions[0].parameter_values(),
        "capabilities": names.capabilities(name),
    }


def serving_facts() -> Facts:
    record, server = stored.RECORD.read(), current_server()
    listeners = [found for found in server.listeners() if found["ours"]]
    if not (record and listeners):
        return {"record": record}
    names, ledger = Names(Api(str(server.url(listeners)))), Store(record["store"]).ledger
    rules = "\n".join(line for table in firewall_facts().values() for line in table)
    allowed = list(dict.fromkeys(re.findall(r"saddr (\S+) accept", rules)))
    environment, preloading = processes.environment(server.pid), read_json(PRELOAD_PLAN)
    return {
        "record": record,
        "version": names.release,
        "bind": {key: listeners[0][key] for key in ("address", "port")},
        "allow_from": allowed,
        "network": route_facts(allowed),
        "timers": {name: environment.get(name, "") for name in TIMERS},
        # Every name that a plan has served, since a run deletes the old ones only if asked to.
        "served": {
            name: describe_name(names, name)
            for name in ledger.served or ledger.listed
            if names.versions(name)
        },
        "weights": {
            name: sorted(names.weights(name) or ledger.tags.get(name, {}).get("files", ()))
            for name in ledger.listed
        },
        "last_passed": read_json(LAST_PASS).get("names", []),
        "speeds": {full_name(n): speed["tokens_per_second"] for n, speed in last_speeds().items()},
        "preloaded": [m["stored_serve_as"] for m in preloading.get("models", ()) if m["preload"]],
    }


def main() -> None:
    module = AnsibleModule({}, supports_check_mode=True)
    try:
        module.exit_json(changed=False, serving=serving_facts())
    except (HostError, OSError) as error:
        module.fail_json(msg=explain(error))


if __name__ == "__main__":
    main()
