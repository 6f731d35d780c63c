#!/usr/bin/python
"""Only the manual: the work is done on the controller, by the action plugin of this name."""

DOCUMENTATION = r"""
module: ollama_agree
short_description: Choose the same weights for the hosts that share a name behind a gateway
description:
  - Internal to the role C(ollama_deploy.core.ollama). It reads the plans of the play's hosts, and
    returns a verdict for each. It never fails for a disagreement, since that would end the play.
author: The ollama-deploy maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Choose the weights of each shared name
  ollama_deploy.core.ollama_agree:
  run_once: true
"""
