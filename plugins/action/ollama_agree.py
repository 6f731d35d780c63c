"""Hand the core the plans of the play's hosts, each read once, for it to choose shared weights."""

from collections import defaultdict
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils.core import from_core


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables, play = task_vars or {}, self._task.get_play()._uuid
        hosts, batch = variables["ansible_play_hosts"], variables["ansible_play_batch"]
        offers: dict[str, dict[str, str]] = defaultdict(dict)  # by gateway, as are the next two
        settled: dict[str, dict[str, Any]] = defaultdict(dict)
        members: dict[str, list[Any]] = {}
        for host in hosts:
            own = variables["hostvars"][host]
            # A host of a later batch has an offer only if an earlier play has planned it.
            if "offer" not in (planned := own.get("__ollama", {})):
                continue
            gateway = own["__ollama_settings"]["gateway_host"]
            if planned["agreed"] is None:
                if gateway not in members:
                    members[gateway] = own.get("__ollama_gateway", {}).get("members", [])
            elif own["__ollama_agreement"]["play"] == play:
                # Its transaction may have stepped down.
                final = own.get("__ollama_outcome", {}).get("planned", planned)
                settled[gateway][host] = final["plan"]
            offers[gateway][host] = planned["offer"]
        agree, elsewhere = from_core("playbook", "agree_on_weights"), {*hosts} - {*batch}
        verdicts: dict[str, Any] = {}
        for gateway, stored in members.items():
            verdicts |= agree(offers[gateway], settled[gateway], stored, sorted(elsewhere))
        return {"changed": False, "verdicts": verdicts, "play": play}
