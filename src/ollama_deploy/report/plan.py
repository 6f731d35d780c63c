"""A plan as short plain text."""

from collections.abc import Iterable, Iterator

from ollama_deploy.report import phrases
from ollama_deploy.report.plain import wrapped
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.units import format_bytes


def plan_lines(plan: Plan, hardware: Hardware, host_notes: Iterable[str] = ()) -> list[str]:
    lines = list(plan_heading(plan, hardware))
    for model in plan.models:
        serving, *details = model_lines(plan, model)
        lines += [f"{model.name}, {serving}", *(f"  {line}" for line in details)]
    lines += host_cache_lines(plan)
    if plan.fits and plan.rejected:
        lines += ["Not chosen:", *(f"  {item.candidate}: {item.reason}" for item in plan.rejected)]
    return wrapped(lines, plan.notes) + wrapped([plan.refusal or ""], host_notes)


def plan_heading(plan: Plan, hardware: Hardware) -> Iterator[str]:
    yield f"{phrases.hardware_summary(hardware)}, Ollama {plan.ollama_version}"
    if not plan.fits:
        yield "No plan fits. This is the smallest setting that the request allows:"
        return
    yield from filter(None, (phrases.placement_summary(m, hardware) for m in plan.models))


def model_lines(plan: Plan, model: PlannedModel) -> Iterator[str]:
    """Its served name, its setting, the sum of its memory, and then what that comes to."""
    # Names with the same choice have one runner, which stays if any of them is resident.
    residents = [other.choice() for other in plan.models if other.resident]
    yield f"served as {model.serve_as}{', resident' if model.choice() in residents else ''}"
    source = f" from {model.tag}" if model.tag != model.name else ""
    yield f"{model.quant}{source}: {phrases.setting_summary(model)}"
    parts = (f"{name} {format_bytes(size)}" for name, size in phrases.memory_parts(model))
    yield f"{' + '.join(parts)} = {format_bytes(model.total_bytes)}"
    shared = any(choice != model.choice() for choice in residents)
    yield from phrases.usage_lines(model, shared=shared)
    if speed := phrases.speed_summary(model):
        yield speed
    yield from phrases.feature_lines(model)


def host_cache_lines(plan: Plan) -> Iterator[str]:
    if not (plan.fits and (caches := plan.host_caches)):
        return
    growth = f"may grow to {format_bytes(caches.budget_bytes)} of RAM"
    if caches.prompt_cache_mib:
        yield f"Prompt caches and checkpoints {growth}."
    elif caches.budget_bytes:
        yield f"Prompt caches are off, to save RAM. Checkpoints {growth}."
    else:
        yield "Prompt caches and checkpoints are off, to save RAM."
