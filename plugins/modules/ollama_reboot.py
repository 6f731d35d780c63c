#!/usr/bin/python
"""Only the manual: the action plugin of this name does the work."""

DOCUMENTATION = r"""
module: ollama_reboot
short_description: Reboot a host once no other run is using it, and it has left its gateway
description:
  - Internal to the role C(ollama_deploy.core.ollama).
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  drain_seconds: {description: The longest wait for requests., type: float, required: true}
  msg: {description: For M(ansible.builtin.reboot)., type: str}
  boot_time_command: {description: For M(ansible.builtin.reboot)., type: str}
"""

EXAMPLES = r"""
- name: Reboot
  ollama_deploy.core.ollama_reboot:
    drain_seconds: 300
"""
