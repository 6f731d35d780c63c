"""Run the trials that the core asks for, and put its tuned plan in place.

This follows the commit of the untuned plan, under the same lock and with a checkpoint of its own.
So whatever a trial does, the way back is to the server that has just passed.
"""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from .last_pass import LAST_PASS
from .loading import NoTurnError
from .names import full_name
from .system import Facts, HostError, explain
from .trials import Testbed

if TYPE_CHECKING:
    from .transaction import Transaction

MOST_SPOILED_TRIALS = 2  # that are repeated
REPEATED = "Trials during which a client sent a request did not count, and were repeated."
PUT_OFF = (
    "Tuning was put off, since clients are using the server. The next run tries again: choose a "
    "quiet time."
)


def run_and_tune(transaction: Transaction, stages: list[str]) -> Facts:
    result, job = transaction.run(stages), transaction.job
    if not (transaction.plan["owes_tuning"] and {"server", "models", "verify"} <= {*stages}):
        return result
    if job.check_mode:
        job.will("tune the plan, by loading its models with other settings")
        return result
    were_loaded = _loaded_names(transaction)
    result = TrialRunner(transaction, stages).run() or result
    transaction.relay.step_in()  # for when tuning was put off before it began
    if gone := sorted(were_loaded - _loaded_names(transaction)):
        job.notes.append(f"Tuning unloaded {', '.join(gone)}, until a client next asks.")
    return result


def _loaded_names(transaction: Transaction) -> set[str]:
    """But for the plan's own, which verification loads in turn anyway."""
    ours = {model["stored_serve_as"] for model in transaction.plan["models"]}
    return {row["name"] for row in transaction.api.loaded() if full_name(row["name"]) not in ours}


class TrialRunner:
    def __init__(self, passed: Transaction, stages: list[str]) -> None:
        self._passed, self._job, self._stages = passed, passed.job, stages
        self._relay = passed.relay
        self._backend = passed.plan["record"].get("backend")  # that the server now runs on
        self._testbed = Testbed(self._job, passed.plan)
        self._has_begun, self._spoiled = False, 0

    def run(self) -> Facts | None:
        """None if the server was left alone."""
        try:
            step = self._try_all()
            try:
                result = self._put_in_place(step)
            except HostError as error:
                if not step["is_changed"]:
                    raise
                if isinstance(error.__cause__, NoTurnError):
                    raise NoTurnError from error
                result = self._put_in_place(self._passed.ask("tuning", failure=explain(error)))
        except NoTurnError:
            self._job.notes.append(PUT_OFF)
            step = self._passed.ask("tuning", is_busy=True)
            return self._put_in_place(step) if self._has_begun else None
        self._job.actions.append("tune the plan")
        self._job.notes += [REPEATED] * bool(self._spoiled)
        return result

    def _try_all(self) -> Facts:
        step, asked_at = self._passed.ask("tuning"), time.monotonic()
        if step["trial"]:
            # A client that no other host can serve still comes first, so requests are not held.
            if self._relay.step_aside():
                self._testbed.wait_for_requests()
            self._testbed.require_quiet()
        try:
            while step["trial"]:
                outcome = self._try(step["plan"], step["trial"])
                outcome["seconds"] = time.monotonic() - asked_at
                asked_at += outcome["seconds"]
                step = self._passed.ask("tuning", outcome=outcome)
        except HostError as error:  # Such as the loss of the controller.
            cause = f"Tuning stopped: {explain(error)}\nThe untuned plan is kept."
            raise self._transaction(self._passed.plan).rolled_back(cause) from error
        return step

    def _try(self, plan: Facts, trial: Facts) -> Facts:
        while True:
            try:
                self._testbed.require_no_clients()
                self._has_begun = True
                LAST_PASS.unlink(missing_ok=True)  # A trial may leave the GPU in any state.
                failure = self._switch_backend(plan)
                self._relay.let_hold_lapse()
                return failure or self._testbed.measure(plan, trial)
            except NoTurnError:
                self._spoiled += 1
                if self._spoiled > MOST_SPOILED_TRIALS:
                    raise
                self._testbed.wait_for_requests()
                self._testbed.require_quiet()

    def _switch_backend(self, plan: Facts) -> Facts | None:
        """Returns the trial's outcome if that fails."""
        if (backend := plan["record"].get("backend")) != self._backend:
            transaction, self._backend = self._transaction(plan), backend
            try:
                transaction.switch_to(transaction.plan)
            except (HostError, OSError) as error:
                self._go_back()
                return {"error": explain(error)}
            self._testbed = Testbed(self._job, plan)
        return None

    def _go_back(self) -> None:
        """This also takes away any libraries that were installed for a trial."""
        plan = self._passed.plan
        transaction, self._backend = self._transaction(plan), plan["record"].get("backend")
        if transaction.go_back():
            self._job.actions.append(f"go back to {self._backend} after the trials")
            self._testbed = Testbed(self._job, plan)

    def _put_in_place(self, step: Facts) -> Facts:
        if step["plan"]["record"].get("backend") == self._passed.plan["record"].get("backend"):
            self._go_back()
        transaction = self._transaction(step["plan"])
        transaction.is_on_trial = step["is_changed"]
        return transaction.run(self._stages)

    def _transaction(self, plan: Facts) -> Transaction:
        """Each takes over the checkpoint of the one before. The models were pulled by the first."""
        pulling = plan["pulling"] | {"update": False, "full_check": False}
        return type(self._passed)(self._job, plan | {"pulling": pulling}, self._relay)
