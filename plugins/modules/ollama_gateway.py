#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_gateway
short_description: Look at, update or remove a gateway
description:
  - Internal to the role C(ollama_deploy.core.gateway).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  step: {description: "One of V(review), V(visit), V(update) and V(leave).", type: str}
  located: {description: The result of C(ollama_gateway_find)., type: dict}
  contact: {description: The result of C(ollama_connect) on the host of the gateway., type: dict}
  is_member: {description: The play is on the hosts behind the gateway., type: bool}
  leaving: {description: The hosts that V(leave) takes off., type: list, elements: str}
  targeted: {description: All hosts that get Ollama., type: list, elements: str}
  changes: {description: An update may change the gateway., type: bool}
  verifies: {description: An update checks the gateway from the controller., type: bool}
"""

EXAMPLES = r"""
- name: Look at the gateway
  ollama_deploy.core.ollama_gateway:
    step: review
    located: "{{ located }}"
    contact: "{{ contact }}"
    is_member: true
  delegate_to: "{{ located.host }}"
"""
