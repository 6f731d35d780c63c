"""Each candidate that would have been better than the plan, and why it was not chosen."""

from collections.abc import Iterator

from ollama_deploy.sizing.loads import ModelLoad
from ollama_deploy.sizing.plan import Rejection
from ollama_deploy.sizing.problem import Problem
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.sizing.solution import Solution

Reasons = Iterator[tuple[str, str]]  # each candidate that lost, and why


def rejections(solution: Solution) -> Iterator[Rejection]:
    """A tag such as 'llama3.3:70b', or a file's path, does not say which quant lost."""
    descriptions = solution.problem.descriptions
    quants = {variant.tag: variant.quant for found in descriptions for variant in found.variants}
    for name, reason in _reasons(solution):
        if (quant := quants.get(name)) and quant not in name.upper().replace("FP16", "F16"):
            name = f"{name} ({quant})"
        yield Rejection(candidate=name, reason=reason)


def _reasons(solution: Solution) -> Reasons:
    problem, search, outcome = solution.problem, solution.search, solution.outcome
    if outcome.shortfall:
        for index in outcome.culprits:
            yield outcome.loads[index].model.variant.tag, outcome.shortfall.reason
    elif any(model.stored for model in problem.models):
        yield from _displaced_by_stored(problem, search)
    yield from search.rejected.items()
    pairs = zip(outcome.loads, search.best.loads, strict=True)
    if any(_essence(kept) != _essence(best) for kept, best in pairs):
        reason = "the deployed plan still fits, and stays until the inventory or hardware changes"
        yield "a new plan", reason
    for model in problem.models:
        yield from model.excluded
    asked = problem.request.parallel
    if asked != 1 and (asked or problem.slot_counts == (1,)):
        reasons = [problem.engine.one_slot_reason(load.model.variant) for load in outcome.loads]
        if problem.slot_counts == (1,):
            reasons.append(problem.hardware.one_slot_reason)
        for reason in dict.fromkeys(filter(None, reasons)):
            yield f"{asked or 'more'} slots", reason


def _essence(load: ModelLoad) -> tuple[object, ...]:
    return load.model.variant.tag, load.model.draft_tokens, load.setting


def _displaced_by_stored(problem: Problem, search: PlanSearch) -> Reasons:
    """Name the quant that an empty store would have got."""
    afresh = PlanSearch(problem)
    explained = set(search.rejected)
    for kept, fresh in zip(search.best.loads, afresh.best.loads, strict=True):
        better, stored = fresh.model.variant, kept.model.variant
        if better.quant != stored.quant:
            held, option = stored.quant, f"quant {better.quant}"
        elif fresh.model.draft_tokens and not kept.model.draft_tokens:
            held, option = (
                f"{stored.tag}, which does not draft,",
                f"draft {fresh.model.draft_tokens}",
            )
        else:
            continue
        explained.add(better.tag)
        found = f"it would be the better choice, but {held} is already downloaded"
        yield better.tag, f"{found}; ask for {option} to switch"
    tags = {quant.variant.tag for model in problem.models for quant in model.quants} - explained
    yield from ((tag, reason) for tag, reason in afresh.rejected.items() if tag in tags)
