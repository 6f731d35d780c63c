"""Hand the core the plans of the play's hosts, each read once, for it to choose shared weights."""

from collections import defaultdict
from collections.abc import Mapping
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
                if _has_stepped_down(planned, own):
                    continue  # The roster knows what it came to.
                settled[gateway][host] = planned["plan"]
            offers[gateway][host] = planned["offer"]
        agree, elsewhere = from_core("playbook", "agree_on_weights"), {*hosts} - {*batch}
        verdicts: dict[str, Any] = {}
        for gateway, stored in members.items():
            verdicts |= agree(offers[gateway], settled[gateway], stored, sorted(elsewhere))
        return {"changed": False, "verdicts": verdicts, "play": play}


def _has_stepped_down(planned: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
    served = own.get("ollama_deployment", planned["plan"])["models"]
    return [model["quant"] for model in served] != [m["quant"] for m in planned["plan"]["models"]]
