"""Lend Ansible's connection to the core, for the first contact with a host."""

import shlex
from collections.abc import Sequence
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils.core import from_core

ARGUMENTS = {
    "wait_seconds": {"type": "int", "default": 300},
    "accept_host_key": {"type": "bool", "default": False},
    "address": {"type": "dict", "default": {}},
    "returns_refusal": {"type": "bool", "default": False},
}


class AnsibleShell:
    def __init__(self, action: ActionBase, name: str, ssh_args: str | None) -> None:
        self._action, self._connection, self._name = action, action._connection, name
        self._ssh_args = ssh_args or ""

    def run(self, script: str, ssh_options: Sequence[str]) -> tuple[int, str]:
        try:
            if ssh_options:  # First, because ssh keeps the first value that it is given.
                arguments = f"{shlex.join(ssh_options)} {self._ssh_args}"
                self._connection.set_option("ssh_args", arguments)
            result = self._action._low_level_execute_command(script.strip(), sudoable=False)
        except AnsibleError as error:
            # With a password login, Ansible reports a bad host key as a general error.
            if isinstance(error, AnsibleConnectionFailure) or "Host Key checking" in str(error):
                raise ConnectionError(str(error)) from None
            raise
        return result["rc"], result["stdout"] + result["stderr"]

    def show(self, progress: str) -> None:
        Display().display(f"[{self._name}] {progress}")


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables, arguments = task_vars or {}, self.validate_argument_spec(ARGUMENTS)[1]
        name = self._task.delegate_to or variables["inventory_hostname"]
        variables = variables.get("ansible_delegated_vars", {}).get(name, variables)
        for option, value in arguments.pop("address").items():
            self._connection.set_option(option, value)
        returns_refusal, login = arguments.pop("returns_refusal"), self._login(name)
        shell = AnsibleShell(self, login["name"], login.get("ssh_args"))
        request = {"login": login, **arguments, **self._play_settings(variables)}
        outcome = from_core("ssh.contact", "first_contact")(shell, request)
        if outcome["refusal"] and returns_refusal:
            return {"changed": False, "refusal": outcome["refusal"]}
        if outcome["refusal"]:
            status = "unreachable" if outcome["unreachable"] else "failed"
            return {status: True, "msg": outcome["refusal"]}
        for warning in outcome["warnings"]:
            Display().warning(warning)
        escalation, becomes = outcome["escalation"], self._connection.become is not None
        method = self._play_context.become_method if becomes else "sudo"
        return {
            "changed": outcome["key_accepted"],
            "become": becomes and escalation != "none",
            "become_method": "ollama_deploy.core.sudo_rs" if escalation == "sudo_rs" else method,
            "is_local": self._connection.transport == "local",
            "login": login,
            # With this fact in place, Ansible does not look for a Python again.
            "ansible_facts": {"discovered_interpreter_python": outcome["python"]},
        }

    def _login(self, name: str) -> dict[str, Any]:
        connection = self._connection
        options = filter(connection.has_option, from_core("ssh.login", "option_names")())
        return {
            "name": name,
            "connection": connection.transport,
            "host": self._play_context.remote_addr,  # Only the ssh plugin has this option.
            **{option: connection.get_option(option) for option in options},
        }

    def _play_settings(self, variables: dict[str, Any]) -> dict[str, Any]:
        python, known = (
            self._templar.template(constants.config.get_config_value(name, variables=variables))
            for name in ("INTERPRETER_PYTHON", "INTERPRETER_PYTHON_FALLBACK")
        )
        found = {"check_mode": self._task.check_mode, "ansible_pythons": known}
        if python and not python.startswith("auto"):
            found["python"] = python
        if self._connection.transport == "ssh":
            option = self._connection.get_option
            found["by_password"] = bool(option("password") or self._play_context.password)
            found["checks_host_keys"] = option("host_key_checking")
        if self._connection.become and self._connection.become.name == "sudo":
            found["sudo"] = self.get_become_option("become_exe") or "sudo"
            found["has_sudo_password"] = bool(self.get_become_option("become_pass"))
        return found
