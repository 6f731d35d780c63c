"""Lend the connection to the gateway's host, and the inventory, to the core."""

from typing import Any

from ansible.errors import AnsibleError

from ..plugin_utils.core import from_core
from ..plugin_utils.folders import file_folders
from ..plugin_utils.gateway_hosts import inventory_hosts
from . import ollama_step

MODULE = "ollama_deploy.core.ollama_proxy"


class ActionModule(ollama_step.ActionModule):
    """It never fails, since ollama_gateway_find passes its refusal on to every host concerned."""

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        located, contact = arguments.pop("located"), arguments.pop("contact")
        gateway, variables = located["host"], self.variables
        if contact.get("refusal"):
            return {"refusal": f"The gateway on {gateway} cannot be reached. {contact['refusal']}"}
        for option, value in located["address"].items():
            self._connection.set_option(option, value)
        # That address is one VM's, and not that of the hosts outside --limit.
        self._task.get_variable_manager().extra_vars.pop("ansible_host", None)
        try:
            inventory = inventory_hosts(
                gateway, arguments.pop("targeted"), self._templar, variables
            )
        except AnsibleError as error:
            return {"refusal": f"The gateway on {gateway}: {error}"}
        hosts = variables["ansible_play_hosts"]
        request = arguments | {
            "host": gateway,
            "login": contact["login"],
            "inventory": inventory,
            "batch": located["batch"],
            "is_last_batch": hosts[-1] in variables["ansible_play_batch"],
            "folders": file_folders(variables),
            "decrypt": self._loader._vault.decrypt,
            "check_mode": self._task.check_mode,
        }
        return dict(from_core("gateway_steps", "on_gateway")(self.on_host, request))

    def on_host(self, step: str, options: dict[str, Any]) -> dict[str, Any]:
        return self.follow(MODULE, {"step": step, "options": options})
