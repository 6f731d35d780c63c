"""Choose, for each gateway, the one host of the batch that acts for it, and tell the others how
that went. Ansible's `run_once` would choose one host for all gateways."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.core import from_core, plain
from ..plugin_utils.gateway_hosts import former_gateway, gateway_named_by
from ..plugin_utils.variables import ollama_variables

# The ssh plugin's options, and the variables with which a command line gives a VM's new login.
LOGIN = {"host": "ansible_host", "remote_user": "ansible_user", "port": "ansible_port"}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables, arguments = task_vars or {}, plain(self._task.args)
        self.me, self.hostvars = self.variables["inventory_hostname"], self.variables["hostvars"]
        found = self._share(arguments["share"]) if "share" in arguments else self._find(arguments)
        if found["refusal"] and not arguments["is_visit"]:
            return {"failed": True, "msg": found["refusal"], "host": found["host"]}
        return {**found, "changed": False, "failure": found["refusal"]}

    def _find(self, arguments: dict[str, Any]) -> dict[str, Any]:
        is_member, given = arguments["is_member"], self._task.get_variable_manager().extra_vars
        gateway_of = former_gateway if arguments["is_former"] else gateway_named_by
        gateway = str(gateway_of(self.variables) if is_member else self.me)
        batch = [
            host
            for host in self.variables["ansible_play_batch"]
            if (gateway_of(self.hostvars[host]) if is_member else host) == gateway
        ]
        is_planning = arguments["step"] == "review" and is_member
        request = {
            "inventory_hosts": self.variables["groups"]["all"],
            "survey": self.variables["__ollama_host"]["survey"] if is_planning else None,
            "login": self.variables["__ollama_contact"]["login"] if is_planning else None,
            "shares_address": "ansible_host" in given
            and len(self.variables["ansible_play_hosts_all"]) > 1,
        }
        # A command goes on past a mistake in a variable that is not the gateway's.
        is_visit = arguments["is_visit"]
        variables = {} if is_visit else ollama_variables(self._templar, self.variables)
        found = dict(from_core("gateway_steps", "locate")(gateway, variables, request))
        if found["refusal"]:
            return {**found, "host": gateway, "leader": None}
        contact = plain(self.hostvars[gateway].get("__ollama_contact"))
        if contact and "login" not in contact:
            reason = f"This run could not reach {gateway}, which is the gateway. "
            return {"refusal": reason + _NEEDS_GATEWAY, "host": gateway, "leader": None}
        # `-e ansible_host` would otherwise send the gateway to the VM that it is meant for.
        is_meant = contact or (not is_member and "ansible_limit" in self.variables)
        address = {} if is_meant or "ansible_host" not in given else self._address(gateway, given)
        return found | {
            "host": gateway,
            "leader": gateway if gateway in batch else batch[0],
            "batch": batch,
            "contact": contact,
            "address": address,
        }

    def _address(self, gateway: str, given: dict[str, Any]) -> dict[str, Any]:
        """As the inventory has it. This worker's copy of the extra variables is its own."""
        for name in LOGIN.values():
            given.pop(name, None)
        own = self.hostvars[gateway]
        found = {option: plain(own[name]) for option, name in LOGIN.items() if name in own}
        return {"host": gateway, "port": None} | found

    def _share(self, located: dict[str, Any]) -> dict[str, Any]:
        if located["leader"] is None:
            return located
        answer = plain(self.hostvars[located["leader"]].get("__ollama_gateway_answer", {}))
        lost = f"The gateway on {located['host']} was not reached. {answer.get('msg', '')}"
        refusal = answer.pop("refusals", {}).get(self.me) or answer.get("refusal", lost)
        kept = answer.keys() - {"diff", "failed", "unreachable", "skipped"}
        return {**{key: answer[key] for key in kept}, "refusal": refusal, "host": located["host"]}


_NEEDS_GATEWAY = (
    "The hosts behind it are changed only with it in reach. Bring it back, and run again."
)
