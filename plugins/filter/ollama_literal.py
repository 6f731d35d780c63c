"""Quote text for a configuration file."""

DOCUMENTATION = r"""
name: ollama_literal
short_description: Quote text so that systemd or Compose reads it as text
description:
  - Spaces, quotes, backslashes, V(%) and V($) lose their special meaning.
author: The ollama-deploy maintainers
positional: syntax
options:
  _input:
    description: One line of text.
    type: str
    required: true
  syntax:
    description: Where it goes.
    type: str
    required: true
    choices: [unit, unit_condition, environment_file, compose]
"""

EXAMPLES = r"""
line: Environment={{ 'NOTE=50% off' | ollama_deploy.core.ollama_literal('unit') }}
"""

RETURN = r"""
_value:
  description:
    - The text, with quotes if that syntax takes them.
  type: str
"""

from typing import Any

from ..plugin_utils.core import from_core


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"ollama_literal": from_core("deploy.quoting", "literal")}
