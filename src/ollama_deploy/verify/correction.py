"""Step down from a plan that overflowed: a lower ceiling on the memory, and a plan under it."""

from collections.abc import Callable, Sequence

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.deploy.record import machine_digest
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.sizing.hardware import Ceiling
from ollama_deploy.verify.overflow import STEPS, Overflow


def require_correctable(
    deployment: Deployment, overflows: Sequence[Overflow], settings: Settings, step: int
) -> None:
    # With both pinned, all that is left to give up is precision, which is the user's to weigh.
    wishes = zip(deployment.models, settings.models, strict=True)
    pinned = {model.serve_as for model, wish in wishes if wish.context and settings.parallel}
    for overflow in overflows:
        if overflow.model.serve_as in pinned:
            raise DeployError(
                f"The `context` of {overflow.model.serve_as} and ollama_parallel are both pinned, "
                "so the run did not try a smaller plan. Lower one of them, or set it to auto."
            )
    if step >= len(STEPS):
        raise DeployError(
            "That is after the run had twice stepped down to a smaller plan. Find what limits the "
            "server's memory, or pin a smaller `context` or `quant`."
        )


def step_down(
    deployment: Deployment,
    overflows: Sequence[Overflow],
    plan_under: Callable[[Ceiling], Deployment],
) -> Deployment:
    try:
        return plan_under(lowered_ceiling(deployment, overflows))
    except DoesNotFitError as error:
        overflows = [overflow.allowing(error.plan) for overflow in overflows]
    try:
        return plan_under(lowered_ceiling(deployment, overflows))
    except DoesNotFitError as error:
        raise DeployError(
            f"No smaller plan fits the memory that the server could use. {error.plan.refusal}"
        ) from error


def lowered_ceiling(deployment: Deployment, overflows: Sequence[Overflow]) -> Ceiling:
    hardware = deployment.platform.hardware
    earlier = hardware.ceiling or Ceiling(machine=machine_digest(hardware))
    usable = hardware.usable_gpu_bytes

    def share(overflow: Overflow) -> float:
        """Cards that it left empty are lowered alike, since Ollama chooses the card itself."""
        pairs = zip(usable, overflow.model.gpu_bytes, strict=True)
        return overflow.room_bytes / sum(size for size, taken in pairs if taken)

    shares = [share(overflow) for overflow in overflows if overflow.of_gpu]
    rooms = [overflow.room_bytes for overflow in overflows if not overflow.of_gpu]
    suspects = {overflow.model.name for overflow in overflows if not overflow.is_the_hosts}
    gpu_bytes = tuple(int(size * min(shares)) for size in usable) if shares else earlier.gpu_bytes
    return earlier.replace(
        gpu_bytes=gpu_bytes,
        ram_bytes=min(rooms, default=earlier.ram_bytes),
        models=tuple(sorted({*earlier.models, *suspects})),
    )
