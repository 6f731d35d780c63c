"""Give a host that has been deployed its relay, or take away what it no longer needs."""

from typing import Any

from ..plugin_utils.core import from_core
from ..plugin_utils.gateway_hosts import gateway_named_by
from ..plugin_utils.variables import ollama_variables
from . import ollama_gateway


class ActionModule(ollama_gateway.ActionModule):
    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        hostvars, me = self.variables["hostvars"], self.variables["inventory_hostname"]
        is_gateway = "gateway" in arguments["survey"]["proxies"] and any(
            gateway_named_by(hostvars[host]) == me for host in self.variables["groups"]["all"]
        )
        request = arguments | {"is_gateway": is_gateway, "check_mode": self._task.check_mode}
        variables = ollama_variables(self._templar, self.variables)
        result = dict(from_core("gateway_steps", "on_member")(self.on_host, variables, request))
        return {"failed": True, "msg": result["refusal"]} if result["refusal"] else result
