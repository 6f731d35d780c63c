#!/usr/bin/python
"""The host's side of `ollama-deploy bench`. The action plugin of this name gives the orders."""

DOCUMENTATION = r"""
module: ollama_bench
short_description: Measure the deployed models, and leave the server as it was
description:
  - Internal to C(ollama-deploy bench).
  - It holds the host's lock, and unloads and loads models while it works.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  survey: {description: The host's survey. Read by the action plugin., type: dict}
  quick: {description: Whether to take about a minute. Read by the action plugin., type: bool}
  models:
    description: The models to measure, if not all. Read by the action plugin.
    type: list
    elements: str
  job: {description: Set by the action plugin., type: str}
  answer: {description: Set by the action plugin., type: json}
"""

EXAMPLES = r"""
- name: Measure
  ollama_deploy.core.ollama_bench:
    survey: "{{ surveyed.survey }}"
    quick: true
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.bench import bench
from ..module_utils.jobs import JOB_OPTIONS, run_as_job


def main() -> None:
    for_action = {
        "survey": {"type": "dict"},
        "quick": {"type": "bool"},
        "models": {"type": "list", "elements": "str"},
    }
    run_as_job(AnsibleModule(for_action | JOB_OPTIONS), bench)


if __name__ == "__main__":
    main()
