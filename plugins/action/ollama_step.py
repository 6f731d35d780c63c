"""Call a module until its job on the host ends, showing progress and outlasting a lost link."""

import json
import multiprocessing
import os
import time
import uuid
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils.core import plain
from ..plugin_utils.turn_locks import TurnLocks

MODULE = "ollama_deploy.core.ollama_step"
RECONNECT_SECONDS = 300
TURN_SECONDS = 10  # well within the silence after which a host takes its run for dead


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables = task_vars or {}
        with TurnLocks(Path(constants.DEFAULT_LOCAL_TMP)) as self._turn:
            return self.perform(plain(self._task.args))

    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self.follow(self._task.action, arguments)

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        """Any step may ask for its turn to leave the gateway. A transaction asks more."""
        gateway = self._templar.template(self.variables.get("ollama_gateway_host") or "")
        if not self._turn.take(str(gateway).strip(), question["names"], TURN_SECONDS):
            host = self.variables["inventory_hostname"]
            Display().display(f"[{host}] waiting for another host of its models to return")
        return {"wait": not self._turn.is_held}

    def follow(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        host, heard_at = self.variables["inventory_hostname"], time.monotonic()
        arguments = {**arguments, "job": str(uuid.uuid4())}
        if "options" in arguments:
            arguments["options"] = json.dumps(arguments["options"])
        # Ansible's workers outlive a killed controller, and would keep its lock on the host alive.
        controller = multiprocessing.parent_process()
        while controller is None or controller.pid == os.getppid():
            try:
                result: dict[str, Any] = self._execute_module(
                    module, dict(arguments), task_vars=self.variables
                )
                # A session that is cut while the module runs gives no result, and ssh's status.
                if result.get("rc") == 255:
                    raise AnsibleConnectionFailure(result.get("module_stderr", ""))
            except AnsibleConnectionFailure:
                if time.monotonic() - heard_at > RECONNECT_SECONDS:
                    raise
                Display().display(f"[{host}] connection lost; the work goes on, reconnecting")
                time.sleep(3)
                continue
            heard_at = time.monotonic()
            arguments.pop("answer", None)  # After a reboot it would answer a new worker's question.
            if "question" in result:
                answer = {**self.answer(result["question"]), "number": result["number"]}
                arguments["answer"] = json.dumps(answer)
            elif "progress" in result:
                Display().display(f"[{host}] {result['progress']}")
            else:
                return result
        raise SystemExit
