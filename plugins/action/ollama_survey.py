"""Run the survey, and meanwhile make the core ready to plan."""

import concurrent.futures.thread  # noqa: F401 - its hooks must not be registered during a fork
import gc
import os
import threading
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..plugin_utils.core import from_core
from ..plugin_utils.folders import file_folders


def _load_core() -> None:
    with suppress(AnsibleError):  # The task that plans reports it.
        from_core("playbook", "load_everything")()
    gc.freeze()  # or each fork's garbage collector would scan all of that, and so copy its pages


def _start_loading() -> None:
    if os.getpid() == _MAIN_PROCESS and _loader.ident is None:
        _loader.start()


def _finish_loading() -> None:
    if _loader.is_alive():
        _loader.join()


# Ansible imports an action plugin in its main process, which is idle once it has forked the task.
# What it loads then, every later task inherits. No fork may copy a load that is half done.
_MAIN_PROCESS = os.getpid()
_loader = threading.Thread(target=_load_core)
os.register_at_fork(before=_finish_loading, after_in_parent=_start_loading)


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result = dict(self._execute_module(task_vars=task_vars))
        if "survey" in result:  # Everything that plans is given a survey, but not these variables.
            result["survey"]["file_folders"] = file_folders(task_vars or {})
        return result
