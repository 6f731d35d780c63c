"""When nothing fits: say what is short, and find the nearest request that would fit."""

from collections.abc import Collection
from itertools import chain, combinations

from ollama_deploy.models.description import Description
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.units import format_bytes, format_count, format_tokens

# What a request can give up, least painful first.
_CONCESSIONS = ("cache type", "context", "slots", "residence", "quant")


def refusal(problem: Problem, failed: Outcome) -> str:
    assert failed.shortfall is not None
    subject = " together with ".join(_describe(failed, index) for index in failed.culprits)
    verdict = "does not fit" if failed.shortfall.missing_bytes else "cannot be served"
    return f"{subject} {verdict}: {failed.shortfall.reason}. {_remedy(problem, failed)}"


def _remedy(problem: Problem, failed: Outcome) -> str:
    counts = range(1, len(_CONCESSIONS) + 1)  # give up one thing, then two, and so on
    for given_up in chain.from_iterable(combinations(_CONCESSIONS, count) for count in counts):
        relaxed = _relax(problem, failed, given_up)
        nearest = PlanSearch(relaxed).best
        if nearest.shortfall is None:
            settings = "; ".join(
                _describe(nearest, index)
                for index in range(len(nearest.loads))
                if index in failed.culprits or _describe(nearest, index) != _describe(failed, index)
            )
            swapped = ", none of them resident" if relaxed.groups != problem.groups else ""
            return f"The nearest setting that fits is {settings}{swapped}."
    if failed.shortfall and not failed.shortfall.missing_bytes:
        return "Choose another model, or a newer Ollama."
    weights_bytes = max(failed.loads[index].weights_bytes for index in failed.culprits)
    return (
        f"No smaller setting fits either: the weights alone take {format_bytes(weights_bytes)}. "
        "Choose a smaller model, add a source that has a smaller quant, or free memory or disk."
    )


def _relax(problem: Problem, failed: Outcome, given_up: Collection[str]) -> Problem:
    """The failed proposal as a request, with everything pinned but what is given up."""
    models, descriptions, proposal = [], [], failed.proposal
    shorter = "context" in given_up
    for index, (model, load) in enumerate(zip(problem.request.models, failed.loads, strict=True)):
        found = problem.descriptions[index].variants
        variants = found if "quant" in given_up else (load.model.variant,)
        descriptions.append(Description(name=model.name, variants=variants))
        models.append(
            ModelRequest(
                name=model.name,
                quant=tuple(variant.quant for variant in variants),
                context=None if shorter else proposal.picks[index].context,
                min_context=load.context_granted_for(CONTEXT_LADDER[0]) if shorter else None,
                resident=model.resident and "residence" not in given_up,
            )
        )
    pins = {
        "models": tuple(models),
        "parallel": None if "slots" in given_up else proposal.parallel,
        "kv_cache_type": None if "cache type" in given_up else proposal.cache_type,
    }
    request = problem.request.model_copy(update=pins)
    return Problem(request, descriptions, problem.hardware, problem.situation)


def _describe(outcome: Outcome, index: int) -> str:
    load = outcome.loads[index]
    return (
        f"{load.model.variant.tag} ({load.model.variant.quant}, "
        f"{format_tokens(outcome.proposal.picks[index].context)} tokens, "
        f"{format_count(load.setting.parallel, 'slot')}, {load.setting.cache_type} cache)"
    )
