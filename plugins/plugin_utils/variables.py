"""The inventory's variables, which are never registered, since some are secrets."""

from typing import Any

from .core import from_core
from .go_templates import read_models


def ollama_variables(templar: Any, task_vars: dict[str, Any]) -> dict[str, Any]:
    """Other people's come as None, since templating one could fail or have side effects."""
    is_ours = from_core("playbook", "is_our_variable")

    def read(name: str) -> Any:
        if name == "ollama_models":
            return read_models(templar, task_vars)
        return templar.template(task_vars[name]) if is_ours(name) else None

    return {name: read(name) for name in task_vars if name.lower().startswith("ollama_")}
