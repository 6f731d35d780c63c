#!/usr/bin/python
"""The steps for a gateway or a relay, apart from ollama_step so that other runs never pack them."""

DOCUMENTATION = r"""
module: ollama_proxy
short_description: Look at, set up or remove a host's gateway or relay
description:
  - Internal to the roles C(ollama_deploy.core.ollama) and C(ollama_deploy.core.gateway).
  - A step that changes the host holds its lock, and goes on if the SSH connection drops.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  step: {description: "One of V(inspect), V(set_up) and V(remove).", type: str, required: true}
  options: {description: The arguments of the step's function., type: json}
  job: {description: Set by the action plugin., type: str}
  answer: {description: Set by the action plugin., type: json}
"""

EXAMPLES = r"""
- name: Look at the gateway
  ollama_deploy.core.ollama_proxy:
    step: inspect
    options: {role: gateway, port: 443}
"""

import json
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.haproxy_inspection import inspect_proxy
from ..module_utils.haproxy_removal import remove_proxy
from ..module_utils.haproxy_setup import set_up
from ..module_utils.jobs import STEP_OPTIONS, Job, run_as_job


def remove(job: Job, role: str, drain_seconds: float) -> None:
    remove_proxy(job, role, drain_seconds)
    job.diffs.append({"prepared": "\n".join(job.actions)})


STEPS: dict[str, Callable[..., Any]] = {
    "inspect": lambda _job, **options: inspect_proxy(**options),
    "set_up": set_up,
    "remove": remove,
}


def main() -> None:
    module = AnsibleModule(STEP_OPTIONS, supports_check_mode=True)
    name, options = module.params["step"], json.loads(module.params["options"] or "{}")
    run_as_job(module, lambda job: STEPS[name](job, **options), only_reads=name == "inspect")


if __name__ == "__main__":
    main()
