"""Run the survey, and meanwhile make the core ready to plan."""

import gc
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..plugin_utils.core import COLLECTION, from_core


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
_MAIN_PROCESS, _loader = os.getpid(), threading.Thread(target=_load_core)
os.register_at_fork(before=_finish_loading, after_in_parent=_start_loading)


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result = dict(self._execute_module(task_vars=task_vars))
        if "survey" in result:  # Everything that plans is given a survey, but not these variables.
            result["survey"]["file_folders"] = _file_folders(task_vars or {})
        return result


def _file_folders(variables: dict[str, Any]) -> list[str]:
    """`playbook_dir` follows an import into this collection, so the command line is asked too."""
    named = (Path(text).absolute() for text in context.CLIARGS.get("args") or ())
    folders = [path.parent for path in named if os.path.isfile(path)]
    searched = map(Path, variables.get("ansible_search_path", ()))
    ours = (COLLECTION / "roles", COLLECTION / "playbooks")
    folders += [path for path in searched if not any(map(path.resolve().is_relative_to, ours))]
    folders += map(Path, filter(None, [variables.get("inventory_dir")]))
    return [*(str(path / sub) for path in folders for sub in ("files", "")), os.getcwd()]
