"""Have the core judge a surveyed host, for `ollama-deploy status`."""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..plugin_utils.core import from_core, plain
from ..plugin_utils.variables import ollama_variables


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        survey = plain(self._task.args["survey"])
        try:
            variables = plain(ollama_variables(self._templar, task_vars or {}))
        except AnsibleError as error:  # A variable that is undefined, or still encrypted.
            variables, planned = None, {"refusal": str(error)}
        else:
            described = from_core("playbook", "describe")(variables, survey)
            planned = from_core("playbook", "plan_deployment")(survey, variables, described)
        return dict(from_core("status.host", "host_status")(survey, variables, planned))
