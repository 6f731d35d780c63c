"""The inventory's variables, which are never registered, since some are secrets."""

from typing import Any

from ansible.errors import AnsibleError, AnsibleUndefinedVariable

from .core import from_core, plain
from .go_templates import read_models

_KEYS = ("ollama_gateway_keys", "ollama_gateway_admin_keys")


def ollama_variables(templar: Any, task_vars: dict[str, Any]) -> dict[str, Any]:
    """Other people's come as None, since templating one could fail or have side effects."""
    is_ours = from_core("playbook", "is_our_variable")

    def read(name: str) -> Any:
        if name in _KEYS:
            return read_keys(templar, name, task_vars[name])
        try:
            if name == "ollama_models":
                return read_models(templar, task_vars)
            return templar.template(task_vars[name]) if is_ours(name) else None
        except AnsibleError as error:
            if not any(map(task_vars.get, _KEYS)):
                raise
            cause = error.message
        # Without the lines around the fault, which Ansible would quote, and which may hold a key.
        raise AnsibleError(f"{name} cannot be read: {cause}")

    return {name: read(name) for name in task_vars if name.lower().startswith("ollama_")}


def read_keys(templar: Any, name: str, value: Any) -> Any:
    """Ansible's own error would quote the lines around the fault, with the keys on them."""
    try:
        return plain(templar.template(value))
    except AnsibleUndefinedVariable:
        remedy = "It uses a variable that is not defined. Check its name, and the vault's file."
    except AnsibleError:
        remedy = (
            "If it is vaulted, give the vault's password. If it uses a lookup, check that. If a "
            "key holds {{, {% or {#, put `!unsafe` before it."
        )
    raise AnsibleError(f"{name} cannot be read. {remedy}")
