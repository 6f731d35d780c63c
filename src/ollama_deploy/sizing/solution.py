"""Choose between a deployed plan, which stays while it fits and is safe, and a new one."""

from typing import NamedTuple

from ollama_deploy.sizing.devices import chat_merit, movable_embedders, on_cpu
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.problem import Outcome, Pick, Problem, Proposal
from ollama_deploy.sizing.request import Choices
from ollama_deploy.sizing.search import PlanSearch


class Solution(NamedTuple):
    problem: Problem  # with each model's device settled
    search: PlanSearch  # for a new plan, even if that is not the one chosen
    outcome: Outcome
    kept: Choices | None = None  # the deployed choices, if they stay
    replanned: bool = False  # they fit, but were unsafe


def solve(problem: Problem) -> Solution:
    if kept := _from_deployed(problem):
        return kept
    solution = _afresh(problem)
    if (movable := movable_embedders(problem)) and not _lacks_nothing(solution):
        moved = _afresh(on_cpu(problem, movable))
        # If neither fits, the embedders are not the cause, and a refusal should not blame them.
        if solution.outcome.shortfall or chat_merit(moved.outcome) > chat_merit(solution.outcome):
            solution = moved
    deployed = problem.situation.deployed
    if solution.outcome.shortfall and deployed and problem.residents and problem.swapped:
        # A deployed server whose models can only take turns is left to work as it does.
        took_turns = (deployed.max_loaded or 0) <= len(problem.residents)
        if took_turns and (kept := _from_deployed(problem.evicting_residents())):
            return kept
    return solution


def _afresh(problem: Problem) -> Solution:
    keeps = problem.request.priority != "quality"
    search = PlanSearch(problem, [model.stored for model in problem.models] if keeps else [])
    return Solution(problem, search, search.best)


def _lacks_nothing(solution: Solution) -> bool:
    return not (solution.outcome.shortfall or solution.search.rejected)


def _from_deployed(problem: Problem) -> Solution | None:
    """None unless the deployed choices are still allowed, and fit."""
    choices, names = problem.situation.deployed, [model.name for model in problem.request.models]
    if choices is None or [model.name for model in choices.models] != names:
        return None
    problem = on_cpu(problem, [index for index, model in enumerate(choices.models) if model.on_cpu])
    if (proposal := _deployed_proposal(problem, choices)) is None:
        return None
    outcome = problem.judge(proposal)
    if outcome.shortfall:  # A working server is not planned again for want of a few MiB of margin.
        picks = tuple(pick._replace(proven=True) for pick in proposal.picks)
        outcome = problem.judge(proposal._replace(picks=picks))
    spills = (outcome.spill(index).size_bytes for index in range(len(names)))
    pairs = zip(spills, choices.models, strict=True)
    if outcome.shortfall or any(size and not choice.offloaded for size, choice in pairs):
        return None
    # They are unsafe if the backend's limits take slots or batch from them.
    batches = zip(outcome.loads, proposal.picks, strict=True)
    if proposal.parallel < choices.parallel or any(a.setting.batch < b.batch for a, b in batches):
        # The files stay, so that nothing is downloaded.
        files = [
            tuple(quant for quant in model.quants if quant.variant.tag == choice.tag)
            for model, choice in zip(problem.models, choices.models, strict=True)
        ]
        search = PlanSearch(problem, files)
        return Solution(problem, search, search.best, replanned=True)
    return _afresh(problem)._replace(outcome=outcome, kept=choices)


def _deployed_proposal(problem: Problem, choices: Choices) -> Proposal | None:
    parallel = 1 if problem.hardware.one_slot_reason else choices.parallel
    if parallel not in problem.slot_counts or choices.kv_cache_type not in problem.cache_types:
        return None
    picks = []
    for choice, model in zip(choices.models, problem.models, strict=True):
        variant = next((q.variant for q in model.quants if q.variant.tag == choice.tag), None)
        if variant is None or choice.context not in model.contexts:
            return None
        sized = SizedModel(variant, problem.engine, choice.draft_num_predict)
        picks.append(Pick((sized,), choice.context, choice.batch, as_deployed=True))
    spread = problem.request.spread or (choices.spread and len(problem.hardware.gpus) > 1)
    return Proposal(parallel, choices.kv_cache_type, tuple(picks), spread)
