"""Entries that differ only in their served name and residence share one file and one runner."""

from collections.abc import Callable, Sequence

from ollama_deploy.models.description import Description
from ollama_deploy.models.names import default_serve_as
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.request import PlanRequest, Situation

Planner = Callable[[PlanRequest, Sequence[Description], Situation], Plan]


def first_twins(models: Sequence[ModelRequest], descriptions: Sequence[Description]) -> list[int]:
    """For each entry, the index of the first that is like it."""
    unnamed = (model.replace(serve_as=None, resident=False) for model in models)
    wishes = list(zip(unnamed, descriptions, strict=True))
    return list(map(wishes.index, wishes))


def plan_twins_once(
    solve: Planner, request: PlanRequest, descriptions: Sequence[Description], situation: Situation
) -> Plan:
    """The runner is resident if any of its names is. Each name keeps the flag that it was given,
    which is part of a deployed host's fingerprint."""
    firsts = first_twins(request.models, descriptions)
    distinct, deployed = sorted(set(firsts)), situation.deployed
    if len(distinct) == len(firsts):
        return solve(request, descriptions, situation)

    residents = {firsts[index] for index, model in enumerate(request.models) if model.resident}
    runners = (request.models[index].replace(resident=index in residents) for index in distinct)
    kept = deployed and deployed.replace(
        models=tuple(choice for index, choice in enumerate(deployed.models) if index in distinct)
    )
    once = solve(
        request.replace(models=tuple(runners)),
        [descriptions[index] for index in distinct],
        situation.replace(deployed=kept),
    )
    planned = dict(zip(distinct, once.models, strict=True))
    shared = once.replace(
        models=tuple(
            planned[first].replace(
                serve_as=model.serve_as or default_serve_as(model.name), resident=model.resident
            )
            for first, model in zip(firsts, request.models, strict=True)
        )
    )
    if deployed and shared.choices() != deployed:  # An earlier release planned them apart.
        apart = solve(request, descriptions, situation)
        # Its bounds may have moved with the free memory, or be missing from an old record.
        only_keeper = apart.choices().models == deployed.models != shared.choices().models
        if apart.fits and (apart.choices() == deployed or only_keeper):
            return apart
    return shared
