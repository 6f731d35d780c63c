"""The controller's side of `ollama-deploy bench`: it passes the core's orders to the host."""

import os
import select
import signal
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ..plugin_utils.core import from_core, plain
from ..plugin_utils.variables import ollama_variables
from . import ollama_step

# A pipe from the command, which closes it at Ctrl-C, or by dying. See the core's ssh/fleet.py.
_LEASH = os.environ.get("OLLAMA_DEPLOY_LEASH")
if _LEASH:
    # Ansible imports this as the task begins. From here on it must stay, to see the hosts put back.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class ActionModule(ollama_step.ActionModule):
    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            variables = plain(ollama_variables(self._templar, self.variables))
        except AnsibleError:  # A variable that is undefined, or still encrypted.
            variables = {}
        start = from_core("bench.session", "BenchSession")
        survey, wanted = arguments["survey"], arguments.get("models") or []
        described = from_core("playbook", "describe")(variables, survey) if survey["record"] else {}
        self.session = start(survey, variables, described, bool(arguments.get("quick")), wanted)
        ending = self.follow(self._task.action, {})
        return {"changed": False, "host": self.session.conclude(plain(ending))}

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        is_stopped = bool(_LEASH and select.select([int(_LEASH)], [], [], 0)[0])
        lines, order = self.session.next_order(plain(question), is_stopped=is_stopped)
        for line in lines:
            Display().display(f"[{self.variables['inventory_hostname']}] {line}")
        return dict(order)
