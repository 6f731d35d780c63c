"""Bound the caches that llama-server grows in RAM after a load, unseen by Ollama's scheduler."""

from ollama_deploy.sizing.placement import MIN_CHECKPOINTS
from ollama_deploy.sizing.plan import HostCaches
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.request import Choices
from ollama_deploy.sizing.residence import crowd
from ollama_deploy.units import MIB

_CHECKPOINTS = (32, 16, 8, 4, MIN_CHECKPOINTS)
_PROMPT_CACHE_MIB = (8192, 4096, 2048, 1024, 512, 256, 0)


def bound_host_caches(
    problem: Problem, outcome: Outcome, kept: Choices | None, limit: int | None
) -> HostCaches:
    """Left alone, each runner takes up to 8 GiB for prompts and 32 checkpoints for each slot.

    They get at most half of the spare RAM, since one long prompt may overshoot the bound.
    """
    usable_bytes = problem.hardware.usable_ram_bytes
    placed = [(group, outcome.placements[group[0]]) for group in problem.groups]
    if limit and not (fullest := crowd(problem, outcome, limit))[1].shortfall:
        placed.append(fullest)
    # For each group: its runners, one checkpoint in all their slots, and the RAM that it leaves.
    groups = [
        (
            len(group),
            sum(outcome.loads[index].checkpoint_bytes for index in group),
            max(usable_bytes - placement.ram_bytes, 0),
        )
        for group, placement in placed
    ]

    def within(share: float, prompts_mib: int, checkpoints: int) -> bool:
        return all(
            runners * prompts_mib * MIB + (checkpoints - MIN_CHECKPOINTS) * checkpoint_bytes
            <= share * spare_bytes
            for runners, checkpoint_bytes, spare_bytes in groups
        )

    prompts_mib, checkpoints = (kept.prompt_cache_mib, kept.checkpoints) if kept else (None, None)
    if prompts_mib is None or checkpoints is None or not within(1, prompts_mib, checkpoints):
        checkpoints = next(count for count in _CHECKPOINTS if within(1 / 4, 0, count))
        prompts_mib = next(mib for mib in _PROMPT_CACHE_MIB if within(1 / 2, mib, checkpoints))
    return HostCaches(
        prompt_cache_mib=prompts_mib,
        checkpoints=checkpoints,
        budget_bytes=max(
            runners * prompts_mib * MIB + checkpoints * checkpoint_bytes
            for runners, checkpoint_bytes, _ in groups
        ),
    )
