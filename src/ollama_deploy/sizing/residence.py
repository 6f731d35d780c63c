"""How many models Ollama may keep loaded. At that limit it unloads one, whatever room is left."""

from ollama_deploy.sizing.placement import Placement, place
from ollama_deploy.sizing.problem import Outcome, Problem, heaviest

# Where Ollama does not check for room, this share must be spare for a model outside the plan.
_ROOM_FOR_A_STRANGER = 1 / 4


def max_loaded(problem: Problem, outcome: Outcome, kept: int | None) -> int | None:
    """As many as fit in any combination, and if all do, one more from outside the plan.

    A deployed limit is only ever lowered, so that it does not drift with the free memory.
    """
    if not problem.residents:
        return None
    if problem.evicts_residents:
        return len(problem.residents)
    least, models = max(map(len, problem.groups)), len(outcome.loads)
    limit = least
    while limit < models and not crowd(problem, outcome, limit + 1)[1].shortfall:
        limit += 1
    if limit == models:
        taken = crowd(problem, outcome, limit)[1].required_bytes
        has_room = taken <= (1 - _ROOM_FOR_A_STRANGER) * problem.hardware.usable_bytes
        limit += problem.ollama_checks_room or has_room
    return max(min(limit, kept or limit), least)


def crowd(problem: Problem, outcome: Outcome, count: int) -> tuple[list[int], Placement]:
    """The heaviest planned models that a limit lets in together, and how they would fit."""
    group = heaviest(outcome.footprints, count)
    footprints = [outcome.footprints[index] for index in group]
    return group, place(footprints, problem.hardware, outcome.spread)
