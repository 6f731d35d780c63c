"""Describe models without downloading them."""

DOCUMENTATION = r"""
name: ollama_describe
short_description: Read the manifests and GGUF headers of the inventory's models
description:
  - Reads each header by HTTP Range, on the controller, and finds the model's other quants.
  - Answers are cached by digest, so a rerun works with the registry down.
  - A C(file) is read on the controller, and a C(stored) model is described from the survey.
author: The ollama-deploy maintainers (!UNKNOWN)
options:
  _terms:
    description: Every C(ollama_) variable, by name.
    type: dict
    required: true
  survey:
    description: The host's survey. A tag that the host holds is described as it is stored there.
    type: dict
    required: true
"""

EXAMPLES = r"""
described: "{{ lookup('ollama_deploy.core.ollama_describe', variables, survey=host.survey) }}"
"""

RETURN = r"""
_raw:
  description: For the P(ollama_deploy.core.ollama_plan#filter) filter; C(models) or a C(refusal).
  type: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from ..plugin_utils.core import from_core


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **options: Any) -> list[Any]:
        describe = from_core("playbook", "describe")
        return [describe(term, options["survey"], Display().display) for term in terms]
