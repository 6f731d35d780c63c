"""Reboot a host in its turn. One task does it all, since a turn ends with its task."""

from typing import Any

from . import ollama_step


class ActionModule(ollama_step.ActionModule):
    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        options = {"drain_seconds": arguments.pop("drain_seconds")}
        left = self.follow(ollama_step.MODULE, {"step": "before_reboot", "options": options})
        if left.get("failed"):
            return left
        result = self._reboot(arguments)
        if left["was_serving_clients"] and not result.get("failed"):
            self.follow(ollama_step.MODULE, {"step": "await_return"})
        return result

    def _reboot(self, arguments: dict[str, Any]) -> dict[str, Any]:
        task = self._task.copy()
        task.action, task.args = "ansible.builtin.reboot", arguments
        action = self._shared_loader_obj.action_loader.get(
            task.action,
            task=task,
            connection=self._connection,
            play_context=self._play_context,
            loader=self._loader,
            templar=self._templar,
            shared_loader_obj=self._shared_loader_obj,
        )
        return dict(action.run(task_vars=self.variables))
