"""One request, planned on several machines."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ollama_deploy.models.description import Description
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest


class PresetPlan(NamedTuple):
    preset: str
    hardware: Hardware
    plan: Plan


def plan_on_each(
    request: PlanRequest, descriptions: Sequence[Description], machines: Mapping[str, Hardware]
) -> list[PresetPlan]:
    """Smallest machine first."""
    ordered = sorted(machines.items(), key=lambda item: item[1].usable_bytes)
    return [
        PresetPlan(key, machine, plan(request, descriptions, machine)) for key, machine in ordered
    ]


def smallest_that_fits(entries: Sequence[PresetPlan]) -> PresetPlan | None:
    return next((entry for entry in entries if entry.plan.fits), None)
