"""Hand each host's results to the `ollama-deploy` command that started the playbook."""

DOCUMENTATION = r"""
name: results
type: stdout
short_description: Print each host's results as one JSON object
description:
  - Internal to the C(ollama-deploy) command.
  - Prints what the tasks with the tag C(result) registered, and the failure that ended a host.
author: The ollama-deploy maintainers (!UNKNOWN)
"""

import json
from collections import defaultdict
from typing import Any

from ansible.plugins.callback import CallbackBase

from ..plugin_utils.core import plain


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "ollama_deploy.core.results"

    def __init__(self) -> None:
        super().__init__()
        self._hosts: dict[str, dict[str, Any]] = defaultdict(lambda: {"results": {}})
        self._refusal: str | None = None

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        """Hosts start in the inventory's order. An earlier failure was rescued or ignored."""
        self._hosts[host.name] |= {"failure": None, "is_unreachable": False}

    def v2_runner_on_ok(self, result: Any) -> None:
        if "result" in result.task.tags:
            name = result.task.register.removeprefix("__ollama_")
            self._hosts[result.host.name]["results"][name] = plain(result.result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        message = str(result.result.get("msg", "Ansible gave no reason."))
        if timed_out := result.result.get("timedout"):
            message = f"The host gave no answer in {timed_out['period']} s."
        if "selection" in result.task.tags:
            self._refusal = message
        self._hosts[result.host.name]["failure"] = message

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result)
        self._hosts[result.host.name]["is_unreachable"] = True

    def v2_playbook_on_stats(self, stats: Any) -> None:
        # Not through Display, which would copy it to Ansible's log.
        print("\nollama-deploy:" + json.dumps({"refusal": self._refusal, "hosts": self._hosts}))
