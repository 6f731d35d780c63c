"""A plan with tuned values. They go to the planner as a deployed plan, so it judges each one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ollama_deploy.deploy.deployment import Deployment, decide
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.deploy.record import digest, inputs_digest, read_record
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.sizing.request import ModelChoice, PlanRequest
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.result import Adjustment, Knob, Tuning, Value, read_tuning

_CHOICE_FIELDS = {"batch": "batch", "draft": "draft_num_predict", "mmap": "use_mmap"}
_DOES_NOT_FIT = "It does not fit with the plan's quants, contexts and slots."
TUNING_DROPPED = (
    "What tuning found is dropped, since the hardware, the release or the models' plan has "
    "changed. To tune again, run with -e ollama_tune=true."
)


def value_of(deployment: Deployment, knob: Knob, model: int) -> Value:
    planned = deployment.plan.models[model]
    values: dict[Knob, Value] = {
        "backend": deployment.platform.hardware.backend,
        "draft": planned.draft_tokens,
        "batch": planned.batch,
        "mmap": planned.choice().use_mmap is None,
    }
    return values[knob]


def sharing_runner(deployment: Deployment, model: int) -> list[int]:
    """It and any others that load alike. Tuned apart, each would unload the other."""
    loads = [choice.replace(name="") for choice in deployment.record.choices.models]
    return [index for index, load in enumerate(loads) if load == loads[model]]


@dataclass
class Replanner:
    survey: Survey
    settings: Settings
    descriptions: Sequence[Description]

    def deployment(self) -> Deployment:
        """The plan of a run: tuned while the stored result applies, whatever ollama_tune is."""
        stored = read_tuning(self.survey.record)
        if stored and not self._is_outdone(stored) and (tuned := self._reused(stored)):
            return tuned
        made = self._untuned(stored) if stored else self._decide(self.survey.record)
        if self.settings.tune:
            return made.replace(owes_tuning=True, is_in_place=False)
        is_lost = stored and stored.changes and not self.settings.forget_tuning
        return made.replace(notes=(*made.notes, TUNING_DROPPED)) if is_lost else made

    def changed(self, base: Deployment, changes: Sequence[Adjustment]) -> Deployment:
        """Raises DeployError, with the reason, unless nothing else has to give way."""
        backend = next((change.value for change in changes if change.knob == "backend"), None)
        try:
            start = self._on_backend(base, backend) if backend else base
            models = list(start.record.choices.models)
            for knob, model, value in changes:
                for index in sharing_runner(base, model) if knob != "backend" else ():
                    models[index] = models[index].replace(**{_CHOICE_FIELDS[knob]: value})
            made = self._keeping(start, models, backend)
        except DoesNotFitError as error:
            raise DeployError(_DOES_NOT_FIT) from error
        took = all(value_of(made, knob, model) == value for knob, model, value in changes)
        if not (took and _is_alike(made, base)):
            raise DeployError(_DOES_NOT_FIT)
        tuning = Tuning(
            key=self._key(made),
            untuned=base.record.choices.models,
            tuned=made.record.choices.models,
            changes=tuple(changes),
        )
        return with_tuning(made, tuning).replace(is_in_place=False)

    def variant(self, deployment: Deployment, model: int) -> Variant:
        return self.descriptions[model].variant(deployment.plan.models[model].tag)

    def _is_outdone(self, stored: Tuning) -> bool:
        """It is to be forgotten, or ran out of time and is now given more."""
        settings, short = self.settings, stored.short_budget
        has_more_time = short is not None and not 0 <= settings.tune_seconds <= short
        return settings.forget_tuning or (settings.tune and has_more_time)

    def _reused(self, stored: Tuning) -> Deployment | None:
        if stored.backend and self.settings.backend not in ("auto", stored.backend):
            return None
        with suppress(DeployError, IndexError):  # The inventory may have fewer models now.
            made = self._decide(self.survey.record, stored.backend)
            if not made.is_deployed:  # The inventory changed, though perhaps not its plan.
                made = self.changed(self._untuned(stored), stored.changes)
                made = made.replace(is_deployed=False)
            if self._key(made) == stored.key:
                return with_tuning(made, stored)
        return None

    def _untuned(self, stored: Tuning) -> Deployment:
        if (record := read_record(self.survey)) is None:
            return self._decide(self.survey.record)
        undone = dict(zip(stored.tuned, stored.untuned, strict=False))
        models = [
            undone.get(model, model.replace(use_mmap=None)) for model in record.choices.models
        ]
        choices = record.choices.replace(models=tuple(models))
        made = self._decide(record.replace(choices=choices).model_dump(mode="json"))
        is_deployed = made.is_deployed and choices == record.choices
        return made.replace(is_deployed=is_deployed, is_in_place=False)

    def _on_backend(self, base: Deployment, backend: Value) -> Deployment:
        """The same plan, with that backend's own batches if they fit."""
        own = self._decide(base.record.model_dump(mode="json"), backend)
        if own.platform.addresses != base.platform.addresses:
            raise DeployError("It would use another GPU.")
        if own.needs_preparing and not base.needs_preparing:
            raise DeployError("It needs a change to the host's packages, kernel or boot options.")
        if base.plan.parallel > 1 and (reason := own.platform.hardware.one_slot_reason):
            raise DeployError(f"The plan has {base.plan.parallel} slots, and {reason}.")
        start = own.replace(record=own.record.replace(choices=base.record.choices))
        pairs = zip(base.record.choices.models, own.plan.models, strict=True)
        made = self._keeping(start, [ours.replace(batch=its.batch) for ours, its in pairs], backend)
        return made if _is_alike(made, base) else start

    def _keeping(
        self, start: Deployment, models: Sequence[ModelChoice], backend: Value | None
    ) -> Deployment:
        choices = start.record.choices.replace(models=tuple(models))
        return self._decide(start.record.replace(choices=choices).model_dump(mode="json"), backend)

    def _decide(self, record: Mapping[str, Any] | None, backend: Value | None = None) -> Deployment:
        settings = self.settings
        if backend and settings.backend == "auto":
            # Consent to the known issues of one backend is none to those of another.
            settings = settings.replace(backend=backend, allow_known_issues=False)
        return decide(self.survey.replace(record=record), settings, self.descriptions)

    def _key(self, made: Deployment) -> str:
        plan = made.plan
        release = PlanRequest(models=(), ollama_version=plan.ollama_version)
        models = [
            (self.variant(made, index).weights_id, planned.choice(), wish.draft)
            for index, (planned, wish) in enumerate(
                zip(plan.models, self.settings.models, strict=True)
            )
        ]
        machine = inputs_digest(release, made.platform.hardware)
        return digest(machine, models, plan.parallel, plan.kv_cache_type)


def with_tuning(made: Deployment, tuning: Tuning) -> Deployment:
    stored = tuning.model_dump(mode="json", exclude_defaults=True)
    return made.replace(record=made.record.replace(tuning=stored))


def _is_alike(made: Deployment, base: Deployment) -> bool:
    """In all but the tuned values. So a trial on the same backend needs no restart."""
    free = {"models": {"__all__": {*_CHOICE_FIELDS.values(), "offloaded"}}}
    ours, theirs = (each.record.choices.model_dump(exclude=free) for each in (made, base))
    pairs = zip(made.plan.models, base.plan.models, strict=True)
    return ours == theirs and all(new.offloaded_bytes <= old.offloaded_bytes for new, old in pairs)
