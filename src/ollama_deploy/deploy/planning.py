"""Put a surveyed host and its inventory to the planner, and keep the deployed plan if it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.deploy.installation import Installation
from ollama_deploy.deploy.record import Record, digest
from ollama_deploy.deploy.storage import Store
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


class Question(NamedTuple):
    """All that the planner is asked, apart from the hardware."""

    request: PlanRequest
    descriptions: Sequence[Description]
    situation: Situation

    def plan_for(self, hardware: Hardware, **situation: Choices | None) -> Plan:
        changed = self.situation.model_copy(update=situation)
        return plan(self.request, self.descriptions, hardware, changed)

    def conversion_notes(self, chosen: Plan) -> tuple[str, ...]:
        engine = Engine(ollama_version=self.request.ollama_version)
        variants = {v.tag: v for found in self.descriptions for v in found.variants}
        return tuple(
            f"Ollama may convert {tag} when it first loads it, and keeps both copies. That takes "
            f"{format_bytes(size_bytes)} more of the disk."
            for tag in dict.fromkeys(model.tag for model in chosen.models)
            if (size_bytes := converted_bytes(variants[tag], engine))
        )

    def inputs(self, hardware: Hardware) -> str:
        """While this stays the same, so does the deployed plan."""
        return digest(self.request, _without_other_programs(hardware))


def pose(
    survey: Survey,
    settings: Settings,
    descriptions: Sequence[Description],
    store: Store,
    installation: Installation,
) -> Question:
    request = _request(survey, settings, installation.version)
    return Question(request, descriptions, _situation(descriptions, settings, store, installation))


def answer(question: Question, platform: Platform, store: Store, last: Record | None) -> Planned:
    hardware = platform.hardware
    kept = last.choices if last and last.inputs == question.inputs(hardware) else None
    chosen = question.plan_for(hardware, deployed=kept)
    if not chosen.fits:
        if (with_room := question.plan_for(hardware, disk_free_bytes=None)).fits:
            notes = (store.shortage(chosen), *question.conversion_notes(with_room))
            raise DoesNotFitError(with_room, hardware, notes)
        raise DoesNotFitError(chosen, hardware, platform.notes)
    families = {v.tag: v.family for found in question.descriptions for v in found.variants}
    return Planned(
        plan=chosen,
        version=question.request.ollama_version,
        families={model.tag: families[model.tag] for model in chosen.models},
        plan_for=lambda other: question.plan_for(other, deployed=chosen.choices()),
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
    store: Store,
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


def _without_other_programs(hardware: Hardware) -> object:
    """RAM is rounded because MemTotal shifts a little with every kernel."""
    sizes = [hardware.ram_bytes, *(gpu.total_bytes for gpu in hardware.gpus)]
    limit = hardware.load_limit.max_bytes if hardware.load_limit else None
    names = [gpu.name for gpu in hardware.gpus]
    return [hardware.backend, limit, [f"{size:.2g}" for size in sizes], *names]
