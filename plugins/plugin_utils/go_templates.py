"""Read ollama_models, whose texts may hold the `{{ }}` of Go's templates as well as of Jinja's."""

import re
from typing import Any

from ansible.errors import (
    AnsibleError,
    AnsibleTemplateError,
    AnsibleTemplateSyntaxError,
    AnsibleUndefinedVariable,
)

# An action that names a field, such as `{{ .Prompt }}` or `{{- range $i, $m := $.Messages }}`.
_GO_ACTION = re.compile(r"\{\{[^{}]*?(?<![\w)\]'\"])\.[A-Za-z]")


def read_models(templar: Any, variables: dict[str, Any]) -> Any:
    """A string that Jinja cannot parse, and that has a Go action, can only be meant as text."""
    texts: set[str] = set()
    while True:
        reader = templar.copy_with_new_env(available_variables=variables)
        try:
            return reader.template(variables["ollama_models"])
        except (AnsibleTemplateSyntaxError, AnsibleUndefinedVariable) as error:
            text = str(error.obj)
            if text in texts or not _is_go(error, text):
                raise AnsibleError(
                    "Ansible cannot render a value in ollama_models as Jinja. If its {{ }}, {% %} "
                    "or {# #} is meant as text, put `!unsafe` before the value, or read it with "
                    "the `file` lookup."
                ) from error
        texts.add(text)
        variables = _untrusting(variables, text)


def _is_go(error: AnsibleTemplateError, text: str) -> bool:
    return isinstance(error, AnsibleTemplateSyntaxError) and bool(_GO_ACTION.search(text))


def _untrusting(value: Any, text: str) -> Any:
    """Ansible renders only a string that bears its mark of trust, which `text` does not."""
    if isinstance(value, dict):
        return {key: _untrusting(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_untrusting(item, text) for item in value]
    return text if isinstance(value, str) and value == text else value
