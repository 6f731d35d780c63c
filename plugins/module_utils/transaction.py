"""A run's changes to the server, as one transaction: it ends committed or rolled back."""

from __future__ import annotations

import re
from pathlib import Path

from .api import Api
from .checkpoint import Checkpoint, discard_copies
from .config_files import write_files
from .hangs import forget_load
from .install import ensure_image, ensure_release
from .jobs import Job, new_generation
from .kept_release import KeptRelease
from .last_pass import remember_pass, standing_pass
from .layout import GENERATION, PRELOAD_PLAN
from .loading import NoTurnError
from .model_sync import sync_models
from .names import Names
from .ownership import ensure_account, prepare_store
from .preload import preload, release_holds, set_up_preloader
from .prune import prune
from .relay import Relay
from .secrecy import has_hash, hide
from .server import inspect_server, names_at
from .service import run_server
from .serving import serving_action
from .speeds import remember_speeds
from .store import Store
from .store_facts import store_facts
from .stored import RECORD
from .system import Facts, HostError, explain, read_json, read_text
from .tuning import run_and_tune
from .verdicts import reach_verdict


def transact(job: Job, plan: Facts, stages: list[str], generation: str, only_verify: bool) -> Facts:
    """`generation` is the survey's. If another run has had the host since, the plan is stale."""
    if job.check_mode:
        transaction = Transaction(job, plan, Relay(job, plan["drain_seconds"]))
        return run_and_tune(transaction, [] if only_verify else stages)
    if generation != read_text(GENERATION):
        return {"stale": True}
    with new_generation(), Relay(job, plan["drain_seconds"]) as relay:
        transaction = Transaction(job, plan, relay)
        if only_verify:
            return transaction.only_verify()
        # Committing would bless a server that this run has neither set up nor verified.
        if transaction.checkpoint.has_server_change and not {"server", "verify"} & {*stages}:
            state = transaction.roll_back()
            job.actions.append(f"An earlier run did not finish, and was rolled back: {state}.")
            return {"stale": True}
        return run_and_tune(transaction, stages)


def undo(job: Job, plan: Facts, cause: str) -> None:
    """For a transaction whose process was killed, and so could not roll itself back."""
    with new_generation(), Relay(job, plan["drain_seconds"]) as relay:
        raise Transaction(job, plan, relay).rolled_back(cause)


class Transaction:
    def __init__(self, job: Job, plan: Facts, relay: Relay) -> None:
        self.job, self.plan, self.relay, self.api = job, plan, relay, Api(plan["url"])
        hide(plan["secrets"])
        self.where = plan["route"], plan["url"], plan["store"]
        self.checkpoint = Checkpoint(list(map(Path, plan["managed_paths"])), *self.where)
        self.kept = KeptRelease(Store(plan["store"]), plan["installation"])
        self.findings: Facts | None = None  # on each model, once the server has passed
        self.earlier_preloading = read_json(PRELOAD_PLAN)
        self.is_wholly_checked = True  # False if clients kept a model from being loaded
        self.owes_pruning = False  # of names that the gateway must first stop sending here
        self.is_on_trial = False  # the plan must pass whole and as it is, since another one works

    def run(self, stages: list[str]) -> Facts:
        try:
            self._change(stages)
        except Exception as error:
            raise self.rolled_back(explain(error)) from error
        # Tags may have left stages out, and then the plan may not be the one in place.
        self._commit(is_in_place=self.findings is not None or "server" in stages)
        try:
            self._after_commit(stages)
        except Exception as error:
            raise HostError(f"{explain(error)}\nThe run's other changes are kept.") from error
        finally:
            if self.findings is not None:
                self.relay.step_in()
        return self._result()

    def only_verify(self) -> Facts:
        """Always questions the models, and neither restarts, commits nor rolls back."""
        self._verify(stages=[])
        if not self.checkpoint.has_server_change:
            self.relay.step_in()
        return self._result()

    def ask(self, kind: str, **facts: object) -> Facts:
        """Ask what may lead to another plan, with the parts of the survey that a run outdates."""
        store = store_facts(Store(self.plan["store"]), names_at(*self.where))
        now = {"release": self.kept.release.facts(), "stores": {self.plan["store"]: store}}
        return self.job.ask({"kind": kind, "now": now, **facts})

    def switch_to(self, plan: Facts) -> None:
        """Put another plan in place. The checkpoint is still the one from before the first."""
        self.plan = plan
        self._set_up_server()
        self._sync_models()

    def go_back(self) -> str | None:
        """Returns how the server now stands, or None if there was nothing to undo."""
        if self.checkpoint.has_server_change and self.relay.state.is_out:
            self.relay.clear_the_way()  # The release's files go back before the server stops.
        return self.checkpoint.roll_back(self.relay.drained)

    def roll_back(self) -> str | None:
        """Go back for good. The gateway may use the host again if it did before the change."""
        self.relay.forgo_turn()
        was_trusted = self.relay.was_serving or self.checkpoint.is_inherited
        if (state := self.go_back()) and was_trusted:
            self.relay.step_in()
        return state

    def rolled_back(self, cause: str) -> HostError:
        """Go back, and return the error to end with."""
        if self.job.check_mode:
            return HostError(cause)
        served = [m for m in self.plan["models"] if serving_action(m) in self.job.actions]
        new = [m for m in served if m["stored_serve_as"] not in self.checkpoint.saved_names]
        try:
            state = self.roll_back()
        except Exception as error:
            return HostError(f"{cause}\nThe rollback failed too{_news(explain(error), cause)}")
        if not state:
            return HostError(cause)
        names = names_at(*self.where) if new else None
        if left := [m["serve_as"] for m in new if names and m["stored_serve_as"] in names]:
            state += f". What is new stays, unverified, until you delete it: {', '.join(left)}"
        return HostError(f"{cause}\nThe change was rolled back: {state}.")

    def _change(self, stages: list[str]) -> None:
        verifies = "verify" in stages and not self.job.check_mode
        earlier = self._standing_findings() if verifies else None
        if "server" in stages:
            self._set_up_server()
        if "models" in stages:
            self._sync_models()
        if verifies:
            # Without an action only the ledger can have changed, which is no reason to load again.
            self.findings = self._standing_findings() if self.job.actions else earlier
            if self.findings is None or self.plan["owes_fill"]:
                self._verify(stages)

    def _sync_models(self) -> None:
        with self.relay.holding_briefly():
            sync_models(self.job, self.plan, self.checkpoint)

    def _standing_findings(self) -> Facts | None:
        names = self.plan["looks_healthy"] and names_at(*self.where)
        passed = (names and standing_pass(inspect_server(self.plan["route"]), names)) or {}
        is_same = passed.get("plan") == self.plan["record"]["applied"]
        is_same = is_same and has_hash(self.plan["secrets"], passed.get("secrets", ""))
        return passed["models"] if is_same else None

    def _set_up_server(self) -> None:
        """The files come first, so that the server never starts without them."""
        job, plan, before_change = self.job, self.plan, self.checkpoint.before_server_change
        installation, user = plan["installation"], plan["service"]["user"]
        if plan["route"] == "native":
            ensure_account(job, user, plan["groups"])
        else:
            ensure_image(job, installation["image"])
        prepare_store(job, Store(plan["store"]), user if plan["route"] == "native" else None)
        is_outdated = write_files(job, plan["files"], before_change)

        def before_install() -> None:
            self.checkpoint.before_release_change(plan["names_to_save"])

        if plan["route"] == "docker":
            if is_outdated and not job.check_mode:  # The files name the release.
                before_install()
        elif ensure_release(job, installation, before_install, self.kept, self.relay.clear_the_way):
            is_outdated = True
            # The name of the release's ROCm directory is known only now.
            if installation["rocm"] and not job.check_mode:
                self.plan = plan = self.ask("release")["plan"]
                write_files(job, plan["files"], before_change)
        read_at_start = [Path(file["path"]) for file in plan["files"] if file["restarts"]]
        run_server(
            job,
            plan["route"],
            self.api,
            read_at_start,
            before_change,
            is_outdated=is_outdated,
            drain=self.relay.drained,
        )
        set_up_preloader(job, any(model["preload"] for model in plan["models"]), before_change)

    def _verify(self, stages: list[str]) -> None:
        """With no stages it changes nothing. A smaller plan needs both the server and models."""
        verdict, step = reach_verdict(self.job, self.plan, self.relay, may_restart=bool(stages)), 0
        if self.is_on_trial and verdict["unchecked"]:
            raise NoTurnError
        may_step_down = {"server", "models"} <= {*stages} and not self.is_on_trial
        while verdict["has_overflowed"] and may_step_down:
            self._step_down(step, verdict["problems"])
            verdict = reach_verdict(self.job, self.plan, self.relay, may_restart=False)
            step += 1
        if verdict["problems"]:
            raise HostError("\n".join(verdict["problems"]))
        for model in self.plan["models"]:
            if model["serve_as"] not in verdict["unchecked"]:
                forget_load(model)  # so that the preloader trusts it again
        remember_speeds(self.plan["models"], verdict["speeds"])
        self.is_wholly_checked = not verdict["unchecked"]
        self.findings = self._describe_models(verdict["measured_bytes"], verdict["depths"])

    def _step_down(self, step: int, problems: list[str]) -> None:
        try:
            answer = self.ask("overflow", step=step)
        except HostError as refusal:
            raise HostError("\n".join([*problems, str(refusal)])) from refusal
        for action in answer["actions"]:
            self.job.will(action)
        self.job.notes += [note for note in answer["notes"] if note not in self.job.notes]
        self.switch_to(answer["plan"])

    def _commit(self, is_in_place: bool) -> None:
        job, record = self.job, self.plan["record"]
        # `applied` also changes when only ollama-deploy does, and is no change to the host.
        if is_in_place and RECORD.read() | {"applied": record["applied"]} != record:
            job.actions.append("record the plan")
        if job.check_mode:
            return
        if is_in_place:
            RECORD.write(record)
        self.checkpoint.discard()
        if names := names_at(*self.where):
            store, sees_all = Store(self.plan["store"]), self.plan["pruning"]["sees_every_name"]
            if discard_copies(names, free_files=sees_all):
                job.actions.append("free the files of the models that were replaced")
            for copy in names.unused_converted_copies(store.ledger.listed) if sees_all else ():
                job.actions.append(f"delete {names.spelling(copy)}, a copy of a replaced model")
                names.delete(copy)
            store.settle(names)

    def _after_commit(self, stages: list[str]) -> None:
        job, plan, is_whole = self.job, self.plan, {"server", "models"} <= {*stages}
        if "server" in stages:
            release_holds(job, plan, self.earlier_preloading)
        if plan["pruning"]["wanted"] and (self.findings or is_whole):
            offered = () if job.check_mode else self.relay.state.served_names()
            self.owes_pruning = prune(job, plan, offered)
        if "server" in stages:
            self.kept.update(job)
        if {"models", "verify"} & {*stages}:
            preload(job, plan)
        if self.findings and is_whole and self.is_wholly_checked:
            remember_pass(plan, inspect_server(plan["route"]), Names(self.api), self.findings)

    def _describe_models(self, measured_bytes: dict[str, int], depths: dict[str, int]) -> Facts:
        names, found = names_at(*self.where), {}
        for model in self.plan["models"]:
            if names and names.versions(model["stored_serve_as"]):
                found[model["serve_as"]] = {
                    "capabilities": names.capabilities(model["stored_serve_as"]),
                    "measured_bytes": measured_bytes.get(model["serve_as"]),
                    "verified_depth": depths.get(model["serve_as"]),
                }
        return found

    def _result(self) -> Facts:
        is_verified = self.findings is not None and self.is_wholly_checked
        result = {"verified": is_verified, "version": self.api.version()}
        result["owes_pruning"] = self.owes_pruning
        return result | {"models": self.findings or self._describe_models({}, {})}


def _news(second: str, first: str) -> str:
    """What a second failure adds to the first. Digits do not count, since the times differ."""
    said, lines = re.sub(r"\d", "", first).splitlines(), second.splitlines()
    new = [line for line in lines if re.sub(r"\d", "", line) not in said]
    if not new:
        return ", in the same way. So the cause is not this run's change."
    return f". {second}" if new == lines else "\n".join([", and also said:", *new])
