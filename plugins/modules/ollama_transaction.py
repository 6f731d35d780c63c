#!/usr/bin/python
"""Only the manual: the action plugin of this name runs the step `transact` of ollama_step."""

DOCUMENTATION = r"""
module: ollama_transaction
short_description: Bring a server to its plan, all or nothing
description:
  - Internal to the role C(ollama_deploy.core.ollama).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  deployment: {description: The result of the C(ollama_plan) filter., type: dict, required: true}
  survey: {description: The survey that it was planned from., type: dict, required: true}
  stages: {description: "Of V(server), V(models) and V(verify).", type: list, elements: str}
  only_verify: {description: "Always load the models, and change nothing.", type: bool}
  login: {description: From M(ollama_deploy.core.ollama_connect)., type: dict, required: true}
"""

EXAMPLES = r"""
- name: Deploy
  ansible.builtin.import_role:
    name: ollama_deploy.core.ollama
"""
