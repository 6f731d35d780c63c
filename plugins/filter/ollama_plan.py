"""Size the models for a host."""

DOCUMENTATION = r"""
name: ollama_plan
short_description: Choose the quant, context and slots that fit a host
description:
  - A pure function of the host, the inventory and the models' descriptions. It makes every
    decision of a run, and every refusal that can be known before the first change.
author: The ollama-deploy maintainers (!UNKNOWN)
positional: variables, described, agreed
options:
  _input:
    description: The C(survey) from M(ollama_deploy.core.ollama_survey).
    type: dict
    required: true
  variables:
    description: Every C(ollama_) variable, by name.
    type: dict
    required: true
  described:
    description: The result of the P(ollama_deploy.core.ollama_describe#lookup) lookup.
    type: dict
    required: true
  agreed:
    description: For the role. The weights that the host has agreed on with others behind a gateway.
    type: list
    elements: dict
"""

EXAMPLES = r"""
deployment: "{{ host.survey | ollama_deploy.core.ollama_plan(variables, described) }}"
quant: "{{ deployment.plan.models[0].quant }}"
"""

RETURN = r"""
_value:
  description:
    - C(plan) is what C(ollama-deploy plan --json) prints, with the quant, context, slots and cache
      type. C(environment.public) is the server's environment, and C(report) the text to show.
    - C(refusal) is null, or else says why the run must stop and is the only key.
    - The other keys are for the role C(ollama_deploy.core.ollama).
  type: dict
"""

from typing import Any

from ..plugin_utils.core import from_core


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"ollama_plan": from_core("playbook", "plan_deployment")}
