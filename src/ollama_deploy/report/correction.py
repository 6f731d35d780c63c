"""What a run says when it steps down from a plan that overflowed."""

from collections.abc import Iterator, Sequence

from ollama_deploy.report.phrases import setting_summary
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.units import format_bytes
from ollama_deploy.verify.overflow import Overflow


def step_lines(overflows: Sequence[Overflow], before: Plan, after: Plan) -> Iterator[str]:
    signs = " and ".join(f"{overflow.model.serve_as} {overflow.sign}" for overflow in overflows)
    yield f"plan again, since {signs}"
    for old, new in zip(before.models, after.models, strict=True):
        if _setting(old) != _setting(new):
            yield f"step {new.serve_as} down from {_setting(old)} to {_setting(new)}"


def step_notes(before: Plan, after: Plan) -> Iterator[str]:
    yield (
        "Later runs keep to the memory that this one measured. Once the cause is gone, run with "
        "-e ollama_forget_overflow=true."
    )
    for tag in sorted({m.tag for m in before.models} - {m.tag for m in after.models}):
        yield f"{tag} is no longer served. ollama_prune_models deletes it, if a run pulled it."


def _setting(model: PlannedModel) -> str:
    in_ram = f", {format_bytes(model.offloaded_bytes)} in RAM" if model.offloaded_bytes else ""
    return f"{model.quant} ({setting_summary(model)}{in_ram})"
