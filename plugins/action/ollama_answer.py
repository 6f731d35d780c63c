"""Return one of the core's answers as a task's result, or fail with its refusal."""

import gc
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..plugin_utils.core import from_core
from ..plugin_utils.variables import ollama_variables

# Ansible imports an action plugin before it forks, and a filter only after. So what is loaded here
# is loaded once, and not again for each task on each host.
with suppress(AnsibleError):  # The task reports it.
    from_core("playbook", "check_settings")({}, False)
gc.freeze()  # or each fork's garbage collector would scan all of that, and so copy its pages


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments = self._task.args
        if (answer := arguments.get("value")) is None:
            variables = ollama_variables(self._templar, task_vars or {})
            if survey := arguments.get("remove_from"):
                answer = from_core("playbook", "plan_uninstall")(survey, variables)
            elif planned := arguments.get("own_plan"):
                state = planned, arguments["survey"], variables
                answer = from_core("playbook", "plan_as_agreed")(*state, arguments["verdict"])
            else:
                answer = from_core("playbook", "check_settings")(
                    variables, arguments["needs_models"]
                )
        if answer["refusal"] is not None:
            return {"failed": True, "msg": answer["refusal"]}
        # Unlike `ansible_check_mode`, this also follows a play's or a block's `check_mode`.
        return {"changed": False, **answer, "check_mode": self._task.check_mode}
