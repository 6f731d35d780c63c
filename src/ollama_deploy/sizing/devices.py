"""Whether embedders run on the CPU, to leave the GPU to the models that they serve beside.

An embedder is small, but Ollama lets two models share a GPU only if its own, generous estimate of
each leaves a fifth of the free memory unused. That can cost a chat model most of its context.
"""

from collections.abc import Collection

from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.search import WORKING_CONTEXT


def movable_embedders(problem: Problem) -> list[int]:
    """Those with no pinned device that are in memory together with a chat model on the GPU."""
    embeds = [model.smallest.variant.embedding for model in problem.models]
    chats = [bool(model.hardware.gpus) and not embeds[i] for i, model in enumerate(problem.models)]
    beside = {i for group in problem.groups if any(chats[i] for i in group) for i in group}
    return [i for i in sorted(beside) if embeds[i] and problem.request.models[i].device == "auto"]


def on_cpu(problem: Problem, indexes: Collection[int]) -> Problem:
    models = tuple(
        model.replace(device="cpu") if index in indexes else model
        for index, model in enumerate(problem.request.models)
    )
    return problem.asking(problem.request.replace(models=models)) if indexes else problem


def chat_merit(outcome: Outcome) -> tuple[int, ...]:
    """What an embedder leaves the GPU for, in the planner's order."""
    if outcome.shortfall:
        return ()
    chats = [load for load in outcome.loads if not load.model.variant.embedding]
    return (
        sum(min(load.setting.context, WORKING_CONTEXT) for load in chats),
        -outcome.spilled_bytes,
        sum(load.model.draft_tokens > 0 for load in chats),
        sum(load.setting.context for load in chats),
    )
