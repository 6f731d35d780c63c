#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_answer
short_description: Return an answer of the Python core, or fail with its refusal
description:
  - Internal to the role C(ollama_deploy.core.ollama). Give one of the first four options.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  value: {description: The result of the C(ollama_plan) filter., type: dict}
  needs_models: {description: "Check the variables, with or without a model list.", type: bool}
  remove_from: {description: Decide what to uninstall from the host of this survey., type: dict}
  own_plan: {description: Bring this plan into line with O(verdict)., type: dict}
  verdict: {description: The host's part of the result of C(ollama_agree)., type: dict}
  survey: {description: That O(own_plan) was made from., type: dict}
"""

EXAMPLES = r"""
- name: Check the inventory
  ollama_deploy.core.ollama_answer:
    needs_models: true
"""
