"""Judge a running server against its plan."""

DOCUMENTATION = r"""
name: ollama_verdict
short_description: Compare a running server with its plan
description:
  - Checks the port, the settings, the backend, the offload and the answers.
author: The ollama-deploy maintainers
positional: deployment, host_name, login
options:
  _input:
    description: The C(evidence) from M(ollama_deploy.core.ollama_probe).
    type: dict
    required: true
  deployment:
    description: The result of the P(ollama_deploy.core.ollama_plan#filter) filter.
    type: dict
    required: true
  host_name:
    description: The host's name in the inventory.
    type: str
    required: true
  login:
    description: The C(login) from M(ollama_deploy.core.ollama_connect).
    type: dict
    required: true
"""

EXAMPLES = r"""
verdict: "{{ probed.evidence | ollama_deploy.core.ollama_verdict(deployment, 'gpu', login) }}"
"""

RETURN = r"""
_value:
  description:
    - C(problems), each with its cause and remedy, and if there are none a C(summary).
  type: dict
"""

from typing import Any

from ..plugin_utils.core import from_core


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"ollama_verdict": from_core("playbook", "judge")}
