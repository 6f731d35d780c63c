"""Ask the planner for the plan of a surveyed host."""

from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.deploy.installation import Installation, choose_installation
from ollama_deploy.deploy.record import digest, inputs_digest, read_record
from ollama_deploy.deploy.storage import ChosenStore
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Description, Variant
from ollama_deploy.models.names import stored_name
from ollama_deploy.platforms import Planned, Platform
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


class PlatformPlan(NamedTuple):
    installation: Installation
    planned: Planned
    inputs: str  # the digest that the record keeps
    deployed: Choices | None  # the record's, if it has that digest


def plan_on(
    platform: Platform,
    survey: Survey,
    settings: Settings,
    descriptions: Sequence[Description],
    store: ChosenStore,
) -> PlatformPlan:
    installation = choose_installation(survey, settings, platform.hardware.backend, store)
    request = build_request(survey, settings, installation.version)
    inputs, last = inputs_digest(request, platform.hardware), read_record(survey)
    if local := [found.local.digest for found in descriptions if found.local]:
        inputs = digest(inputs, local)  # Other files may be quite another model.
    deployed = last.choices if last and last.inputs == inputs else None
    situation = describe_situation(descriptions, settings, store, installation, deployed)
    planned = _choose_plan(request, descriptions, platform, store, situation)
    return PlatformPlan(installation, planned, inputs, deployed)


def build_request(survey: Survey, settings: Settings, version: str) -> PlanRequest:
    by_hand = survey.hand_set_flag("OLLAMA_SCHED_SPREAD")
    return PlanRequest(
        models=tuple(model.request() for model in settings.models),
        parallel=settings.parallel,
        force_parallel=settings.force_parallel,
        kv_cache_type=settings.kv_cache_type,
        priority=settings.priority,
        min_speed=settings.min_speed,
        ollama_version=version,
        spread=by_hand if settings.spread is None else settings.spread,
    )


def _choose_plan(
    request: PlanRequest,
    descriptions: Sequence[Description],
    platform: Platform,
    store: ChosenStore,
    situation: Situation,
) -> Planned:
    def plan_for(hardware: Hardware, **changes: Choices | None) -> Plan:
        return plan(request, descriptions, hardware, situation.replace(**changes))

    hardware, version = platform.hardware, request.ollama_version
    variants = {variant.tag: variant for found in descriptions for variant in found.variants}
    chosen = plan_for(hardware)
    if not chosen.fits:
        if (with_room := plan_for(hardware, deployed=None, disk_free_bytes=None)).fits:
            notes = (store.shortage(chosen), *conversion_notes(with_room, variants, version))
            raise DoesNotFitError(with_room, hardware, notes)
        raise DoesNotFitError(chosen, hardware, platform.notes)
    return Planned(
        plan=chosen,
        version=version,
        variants={model.tag: variants[model.tag] for model in chosen.models},
        plan_for=lambda other: plan_for(other, deployed=chosen.choices()),
    )


def describe_situation(
    descriptions: Sequence[Description],
    settings: Settings,
    store: ChosenStore,
    installation: Installation,
    deployed: Choices | None,
) -> Situation:
    return Situation(
        stored_blobs=frozenset(store.blobs),
        stored_tags=frozenset(
            variant.tag
            for description in descriptions
            for variant in description.variants
            if (held := store.tags.get(stored_name(variant.tag)))
            and (
                held == variant.manifest_digest or not (settings.update_models or description.local)
            )
        ),
        disk_free_bytes=store.room_bytes(RELEASE_BYTES if installation.reason else 0),
        deployed=deployed,
    )


def conversion_notes(chosen: Plan, variants: dict[str, Variant], version: str) -> tuple[str, ...]:
    return tuple(
        f"Ollama may convert {tag} when it first loads it, and keeps both copies. That takes "
        f"{format_bytes(size_bytes)} more of the disk."
        for tag in dict.fromkeys(model.tag for model in chosen.models)
        if (size_bytes := Engine(ollama_version=version).converted_bytes(variants[tag]))
    )
