"""Put a surveyed host and its inventory to the planner, and keep the deployed plan if it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.deploy.installation import Installation
from ollama_deploy.deploy.record import Record, inputs_digest
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import stored_name
from ollama_deploy.platforms.interface import Planned, Platform
from ollama_deploy.sizing.conversion import converted_bytes
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import Choices, PlanRequest, Situation
from ollama_deploy.survey import Survey
from ollama_deploy.units import GIB, format_bytes

RELEASE_BYTES = 5 * GIB  # an allowance for an unpacked release with its GPU libraries


class DoesNotFitError(DeployError):
    def __init__(self, shown: Plan, hardware: Hardware, notes: tuple[str, ...]) -> None:
        super().__init__("\n".join([shown.refusal or "", *notes]))
        self.plan, self.hardware, self.notes = shown, hardware, notes


class HostRequest(NamedTuple):
    """All that the planner is asked, apart from the hardware."""

    asked: PlanRequest
    descriptions: Sequence[Description]
    situation: Situation

    def plan_for(self, hardware: Hardware, **situation: Choices | None) -> Plan:
        changed = self.situation.model_copy(update=situation)
        return plan(self.asked, self.descriptions, hardware, changed)

    def conversion_notes(self, chosen: Plan) -> tuple[str, ...]:
        engine = Engine(ollama_version=self.asked.ollama_version)
        variants = {v.tag: v for found in self.descriptions for v in found.variants}
        return tuple(
            f"Ollama may convert {tag} when it first loads it, and keeps both copies. That takes "
            f"{format_bytes(size_bytes)} more of the disk."
            for tag in dict.fromkeys(model.tag for model in chosen.models)
            if (size_bytes := converted_bytes(variants[tag], engine))
        )


def build_request(
    survey: Survey,
    settings: Settings,
    descriptions: Sequence[Description],
    store: ChosenStore,
    installation: Installation,
) -> HostRequest:
    asked = _request(survey, settings, installation.version)
    return HostRequest(asked, descriptions, _situation(descriptions, settings, store, installation))


def choose_plan(
    request: HostRequest, platform: Platform, store: ChosenStore, last: Record | None
) -> Planned:
    hardware = platform.hardware
    kept = last.choices if last and last.inputs == inputs_digest(request.asked, hardware) else None
    chosen = request.plan_for(hardware, deployed=kept)
    if not chosen.fits:
        if (with_room := request.plan_for(hardware, disk_free_bytes=None)).fits:
            notes = (store.shortage(chosen), *request.conversion_notes(with_room))
            raise DoesNotFitError(with_room, hardware, notes)
        raise DoesNotFitError(chosen, hardware, platform.notes)
    families = {v.tag: v.family for found in request.descriptions for v in found.variants}
    return Planned(
        plan=chosen,
        version=request.asked.ollama_version,
        families={model.tag: families[model.tag] for model in chosen.models},
        plan_for=lambda other: request.plan_for(other, deployed=chosen.choices()),
    )


def _request(survey: Survey, settings: Settings, version: str) -> PlanRequest:
    # As Ollama reads it: any text but these is true.
    spread = (survey.hand_set_value("OLLAMA_SCHED_SPREAD") or "0").lower()
    by_hand = spread not in ("0", "f", "false")
    return PlanRequest(
        models=tuple(model.request() for model in settings.models),
        parallel=settings.parallel,
        kv_cache_type=settings.kv_cache_type,
        priority=settings.priority,
        ollama_version=version,
        spread=by_hand if settings.spread is None else settings.spread,
    )


def _situation(
    descriptions: Sequence[Description],
    settings: Settings,
    store: ChosenStore,
    installation: Installation,
) -> Situation:
    stored = store.facts.tags
    return Situation(
        stored_blobs=frozenset(store.facts.blobs),
        stored_tags=frozenset(
            variant.tag
            for description in descriptions
            for variant in description.variants
            if (digest := stored.get(stored_name(variant.tag)))
            and not (settings.update_models and digest != variant.manifest_digest)
        ),
        disk_free_bytes=store.room_bytes(RELEASE_BYTES if installation.reason else 0),
    )
