#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_status
short_description: Judge a surveyed host, whether or not its inventory can be planned
description:
  - Internal to C(ollama-deploy status).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  survey: {description: A survey that has C(usage)., type: dict, required: true}
"""

EXAMPLES = r"""
- name: Judge the host
  ollama_deploy.core.ollama_status:
    survey: "{{ surveyed.survey }}"
"""
