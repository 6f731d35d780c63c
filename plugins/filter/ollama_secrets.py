"""Pick the secrets out of the server's extra variables."""

DOCUMENTATION = r"""
name: ollama_secrets
short_description: Pick the variables that only root may read
description:
  - Everything counts as a secret but the engine's tuning, and proxies without credentials.
author: The ollama-deploy maintainers
options:
  _input:
    description: The value of C(ollama_environment).
    type: dict
    required: true
"""

EXAMPLES = r"""
secrets: "{{ ollama_environment | ollama_deploy.core.ollama_secrets }}"
"""

RETURN = r"""
_value:
  description:
    - The secrets, by name.
  type: dict
"""

from typing import Any

from ..plugin_utils.core import from_core


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"ollama_secrets": from_core("inventory.extras", "secrets_in")}
