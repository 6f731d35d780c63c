#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_gateway_find
short_description: Choose the host that acts for a gateway, or read its result
description:
  - Internal to the role C(ollama_deploy.core.gateway).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  step: {description: The step of C(ollama_gateway) that follows., type: str}
  is_member: {description: The play is on the hosts behind the gateway., type: bool}
  is_former: {description: Find the gateway that the inventory has taken the host from., type: bool}
  is_visit: {description: "Return a refusal, and do not fail.", type: bool}
  share: {description: Read the result of the host that this earlier call chose., type: dict}
"""

EXAMPLES = r"""
- name: Find the gateway
  ollama_deploy.core.ollama_gateway_find:
    step: review
    is_member: true
    is_former: false
    is_visit: false
"""
