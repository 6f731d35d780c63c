#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_relay
short_description: Set up or remove the relay of a host
description:
  - Internal to the role C(ollama_deploy.core.ollama).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  survey: {description: The survey of the host., type: dict, required: true}
  planned: {description: The plan. Without it the host is being uninstalled., type: dict}
  deployed: {description: The fact C(ollama_deployment)., type: dict}
  login: {description: How the host is reached., type: dict}
  ca_file: {description: The certificate of the authority., type: str}
"""

EXAMPLES = r"""
- name: Remove a gateway that no host names
  ollama_deploy.core.ollama_relay:
    survey: "{{ surveyed.survey }}"
"""
