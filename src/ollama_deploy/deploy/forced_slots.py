"""`ollama_force_parallel`: several slots for a family that Ollama holds to one."""

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Planned
from ollama_deploy.sizing.engines import FORCEABLE_FAMILIES, Engine
from ollama_deploy.sizing.hardware import Hardware

SERVERS_SWITCH = "OLLAMA_PARALLEL_HYBRID"  # A release that does not know it ignores it.


class ForcedSlots(Frozen):
    labels: dict[str, str] = {}  # by tag: a family that Ollama's scheduler has no rule for
    environment: dict[str, str] = {}
    notes: tuple[str, ...] = ()


def force_slots(settings: Settings, planned: Planned, hardware: Hardware) -> ForcedSlots:
    if not settings.force_parallel:
        return ForcedSlots()
    variants, engine = planned.variants, Engine(ollama_version=planned.version)
    held = {tag: v.family for tag, v in variants.items() if v.family in FORCEABLE_FAMILIES}
    if not (held := {tag: family for tag, family in held.items() if not variants[tag].embedding}):
        families = " or ".join(FORCEABLE_FAMILIES)
        return _noting(f"ollama_force_parallel has no effect: no model's family is {families}.")
    refusal = f"ollama_force_parallel cannot give {', '.join(held)} several slots"
    if not engine.uses_llama_server:
        raise DeployError(
            f"{refusal} on Ollama {planned.version}: it needs 0.30 or later. Raise ollama_version, "
            "or remove ollama_force_parallel."
        )
    if reason := hardware.one_slot_reason:
        raise DeployError(
            f"{refusal} here: {reason}. Set ollama_backend: vulkan, or remove "
            "ollama_force_parallel."
        )
    if (slots := planned.plan.parallel) == 1:
        return _noting("ollama_force_parallel has no effect with ollama_parallel: 1.")
    others = (v for tag, v in variants.items() if tag not in held and not v.embedding)
    return ForcedSlots(
        labels={tag: f"{family}-parallel" for tag, family in held.items()},
        # The switch frees every family that is held, and the others are sized for one slot.
        environment={} if any(map(engine.one_slot_reason, others)) else {SERVERS_SWITCH: "1"},
        notes=(
            f"ollama_force_parallel gives {', '.join(held)} {slots} slots, which Ollama does not "
            "support. Verification checks that simultaneous requests stay apart.",
        ),
    )


def _noting(note: str) -> ForcedSlots:
    return ForcedSlots(notes=(note,))
