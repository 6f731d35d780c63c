"""The controller's side of a transaction: it sends the plan, and has the evidence judged."""

from typing import Any

from ansible.utils.display import Display

from ..plugin_utils.core import from_core
from ..plugin_utils.sender import Sender
from ..plugin_utils.variables import ollama_variables
from . import ollama_step
from .ollama_step import MODULE


class ActionModule(ollama_step.ActionModule):
    def perform(self, arguments: dict[str, Any]) -> dict[str, Any]:
        self.planned, self.survey = arguments["deployment"], arguments["survey"]
        self.tuner: Any = None
        self.evidence, check_mode = None, self._task.check_mode
        if self.planned["is_in_place"] and not arguments["only_verify"]:
            result: dict[str, Any] = {"changed": False, "actions": [], "notes": []}
            result["models"] = self.survey["server"]["last_pass"]["models"]
            result["verified"] = "verify" in arguments["stages"] and not check_mode
        else:
            result = self._transact(arguments["stages"], arguments["only_verify"])
        for line in result["actions"] + result["notes"] if result.get("stale") else ():
            Display().warning(f"[{self.variables['inventory_hostname']}] {line}")
        if result.get("failed") or result.get("stale"):
            return result
        if self.planned is not arguments["deployment"]:
            result["planned"] = self.planned  # for the relay, which tells the gateway of it
        conclude = from_core("transaction_steps", "conclude")
        outcome = result | {"check_mode": check_mode, "network": self.survey["network"]}
        outcome["gateway"] = self.variables["__ollama_settings"].get("gateway_host")
        return result | dict(conclude(self.planned, outcome, self.evidence, arguments["login"]))

    def answer(self, question: dict[str, Any]) -> dict[str, Any]:
        if question["kind"] == "send":
            return self.sender.send(self.planned["models"], **question["rest"])
        if now := question.get("now"):
            stores = self.survey["stores"]  # What only the survey was asked to show is kept.
            fresh = {path: stores.get(path, {}) | facts for path, facts in now["stores"].items()}
            self.survey |= now | {"stores": stores | fresh}
        answers = {
            "verdict": self._judge,
            "release": self._plan_again,
            "overflow": self._correct,
            "tuning": self._tune,
            "turn": super().answer,
        }
        return answers[question["kind"]](question)

    def _judge(self, question: dict[str, Any]) -> dict[str, Any]:
        self.evidence = question["evidence"]
        return dict(from_core("transaction_steps", "judge")(self.planned, self.evidence))

    def _plan_again(self, _question: dict[str, Any]) -> dict[str, Any]:
        plan_again = from_core("transaction_steps", "plan_again")
        return self._take(plan_again(self.planned, self.survey, self._inventory()))

    def _correct(self, question: dict[str, Any]) -> dict[str, Any]:
        state = self.planned, self.survey, self._inventory()
        found = dict(
            from_core("transaction_steps", "correct")(*state, self.evidence, question["step"])
        )
        return found if found["refusal"] else found | self._take(found.pop("planned"))

    def _tune(self, question: dict[str, Any]) -> dict[str, Any]:
        state = self.planned, self.survey, self._inventory()
        self.tuner = self.tuner or from_core("transaction_steps", "start_tuning")(*state)
        step = dict(self.tuner(self.survey, question))
        return step if step["refusal"] else step | self._take(step.pop("planned"))

    def _take(self, planned: dict[str, Any]) -> dict[str, Any]:
        """Make it the run's plan, and return it for the host. A refusal ends the transaction."""
        if planned["refusal"]:
            return {"refusal": planned["refusal"]}
        self.planned = planned
        return {"plan": self._plan_for_host()}

    def _transact(self, stages: list[str], only_verify: bool) -> dict[str, Any]:
        stages = from_core("transaction_steps", "stages_to_run")(self.planned, stages)
        plan, generation = self._plan_for_host(), self.survey["generation"]
        self.sender = Sender(self, self.variables["inventory_hostname"])
        options = {"plan": plan, "stages": stages, "generation": generation}
        result = self.follow(
            MODULE, {"step": "transact", "options": options | {"only_verify": only_verify}}
        )
        if result.get("killed") and not only_verify:
            options = {"plan": plan, "cause": result["msg"]}
            return self.follow(MODULE, {"step": "undo", "options": options})
        return result

    def _plan_for_host(self) -> Any:
        return from_core("transaction_steps", "plan_for_host")(self.planned, self._inventory())

    def _inventory(self) -> dict[str, Any]:
        return ollama_variables(self._templar, self.variables)
