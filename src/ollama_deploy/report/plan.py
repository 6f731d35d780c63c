"""A plan as short plain text, for the playbook's output and for pipes."""

from collections.abc import Iterator

from ollama_deploy.report.phrases import (
    NO_PLAN,
    choice_summary,
    hardware_summary,
    host_caches_summary,
    memory_parts,
    memory_summary,
    serving_summary,
    speed_summary,
    spread_summary,
)
from ollama_deploy.report.plain import wrapped
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.units import format_bytes


def plan_lines(plan: Plan, hardware: Hardware) -> list[str]:
    lines = [f"{hardware_summary(hardware)}, Ollama {plan.ollama_version}"]
    if not plan.fits:
        lines.append(NO_PLAN)
    for model in plan.models:
        lines += _model_lines(model, shared=plan.shares_memory(model))
    if plan.fits and plan.host_caches:
        lines.append(host_caches_summary(plan.host_caches))
    if plan.fits and plan.rejected:
        lines.append("Not chosen:")
        lines += [f"  {item.candidate}: {item.reason}" for item in plan.rejected]
    lines += [f"Note: {note}" for note in plan.notes]
    if plan.refusal:
        lines.append(plan.refusal)
    return wrapped(lines)


def _model_lines(model: PlannedModel, *, shared: bool) -> Iterator[str]:
    yield f"{model.name}, {serving_summary(model)}"
    yield f"  {choice_summary(model)}"
    parts = " + ".join(f"{name} {format_bytes(size)}" for name, size in memory_parts(model))
    yield f"  {parts} = {format_bytes(model.total_bytes)}"
    yield f"  {memory_summary(model.required_bytes, model.usable_bytes, shared=shared)}"
    if cards := spread_summary(model.gpu_bytes):
        yield f"  {cards}"
    if speed := speed_summary(model):
        yield f"  {speed}"
