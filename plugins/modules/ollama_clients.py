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

from ..module_utils import stored
from ..module_utils.api import Api
from ..module_utils.as_served import served_facts
from ..module_utils.firewall import firewall_facts
from ..module_utils.layout import PRELOAD_PLAN
from ..module_utils.names import Names
from ..module_utils.routes import route_facts
from ..module_utils.server import current_server
from ..module_utils.system import Facts, HostError, explain, read_json


def serving_facts() -> Facts:
    record, server = stored.RECORD.read(), current_server()
    listeners = [found for found in server.listeners() if found["ours"]]
    if not (record and listeners):
        return {"record": record}
    names, preloading = Names(Api(str(server.url(listeners)))), read_json(PRELOAD_PLAN)
    rules = "\n".join(line for table in firewall_facts().values() for line in table)
    allowed = list(dict.fromkeys(re.findall(r"saddr (\S+) accept", rules)))
    return served_facts(server, names, record) | {
        "bind": {key: listeners[0][key] for key in ("address", "port")},
        "allow_from": allowed,
        "network": route_facts(allowed),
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
