"""What a run says when it steps down from a plan that overflowed."""

from collections.abc import Iterator, Sequence

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.report.phrases import setting_summary
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.tuning.plans import TUNING_DROPPED
from ollama_deploy.units import format_bytes
from ollama_deploy.verify.overflow import Overflow


def step_lines(
    overflows: Sequence[Overflow], before: Plan, after: Plan, step: int
) -> Iterator[str]:
    signs = " and ".join(f"{overflow.model.serve_as} {overflow.sign}" for overflow in overflows)
    yield f"plan {'once more' if step else 'again'}, since {signs}"
    for old, new in zip(before.models, after.models, strict=True):
        if (old.total_bytes, old.offloaded_bytes) != (new.total_bytes, new.offloaded_bytes):
            yield f"step {new.serve_as} down from {_setting(old)} to {_setting(new)}"


def step_notes(before: Deployment, after: Deployment) -> Iterator[str]:
    yield (
        "Later runs keep to the memory that this one measured. Look for another program that "
        "takes some, or for a limit such as LimitAS= on the service. Once that is gone, run with "
        "-e ollama_forget_overflow=true."
    )
    for tag in sorted({m.tag for m in before.models} - {m.tag for m in after.models}):
        yield f"{tag} is no longer served. ollama_prune_models deletes it, if a run pulled it."
    if TUNING_DROPPED in after.notes:
        yield TUNING_DROPPED


def _setting(model: PlannedModel) -> str:
    in_ram = f", {format_bytes(model.offloaded_bytes)} in RAM" if model.offloaded_bytes else ""
    return f"{model.quant} ({setting_summary(model)}{in_ram})"
