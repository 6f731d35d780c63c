"""When nothing fits: say what is short, and find the nearest request that would fit."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import combinations

from ollama_deploy.models.description import Description
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.units import format_bytes, format_count, format_tokens


class _Concession(Enum):
    """What a request can give up, least painful first."""

    CACHE_TYPE = auto()
    CONTEXT = auto()
    SLOTS = auto()
    RESIDENCE = auto()
    QUANT = auto()


def refusal(problem: Problem, failed: Outcome) -> str:
    assert failed.shortfall is not None
    subject = " beside ".join(_describe(failed, index) for index in failed.culprits)
    verdict = "does not fit" if failed.shortfall.missing_bytes else "cannot be had"
    return f"{subject} {verdict}: {failed.shortfall.reason}. {_remedy(problem, failed)}"


def _remedy(problem: Problem, failed: Outcome) -> str:
    for relaxed in _relaxations(problem, failed):
        nearest = PlanSearch(relaxed, keep_stored=False).best
        if nearest.shortfall is None:
            settings = "; ".join(
                _describe(nearest, index)
                for index in range(len(nearest.loads))
                if index in failed.culprits or _describe(nearest, index) != _describe(failed, index)
            )
            swapped = ", none of them resident" if relaxed.groups != problem.groups else ""
            return f"The nearest setting that fits is {settings}{swapped}."
    if failed.shortfall and not failed.shortfall.missing_bytes:
        return "Choose another model, or a later Ollama."
    weights_bytes = max(failed.loads[index].weights_bytes for index in failed.culprits)
    return (
        f"No smaller setting fits either: the weights alone take {format_bytes(weights_bytes)}. "
        "Choose a smaller model, ask for a smaller quant from a source, or make more room."
    )


def _relaxations(problem: Problem, failed: Outcome) -> Iterator[Problem]:
    """The failed proposal with one thing given up, then two, and so on."""
    for count in range(1, len(_Concession) + 1):
        for given_up in combinations(_Concession, count):
            models = [
                _relax_model(model, description, failed, index, given_up)
                for index, (model, description) in enumerate(
                    zip(problem.request.models, problem.descriptions, strict=True)
                )
            ]
            keep_slots = _Concession.SLOTS not in given_up
            keep_cache = _Concession.CACHE_TYPE not in given_up
            request = problem.request.model_copy(
                update={
                    "models": tuple(model for model, _ in models),
                    "parallel": failed.proposal.parallel if keep_slots else None,
                    "kv_cache_type": failed.proposal.cache_type if keep_cache else None,
                }
            )
            descriptions = [description for _, description in models]
            yield Problem(request, descriptions, problem.hardware, problem.situation)


def _relax_model(
    model: ModelRequest,
    description: Description,
    failed: Outcome,
    index: int,
    given_up: tuple[_Concession, ...],
) -> tuple[ModelRequest, Description]:
    chosen = failed.loads[index].model.variant
    variants = description.variants if _Concession.QUANT in given_up else (chosen,)
    free_context = _Concession.CONTEXT in given_up
    relaxed = ModelRequest(
        name=model.name,
        quant=tuple(variant.quant for variant in variants),
        context=None if free_context else failed.proposal.picks[index].context,
        min_context=_least_context(failed, index) if free_context else None,
        resident=model.resident and _Concession.RESIDENCE not in given_up,
    )
    return relaxed, Description(name=description.name, variants=variants)


def _least_context(failed: Outcome, index: int) -> int:
    load = failed.loads[index]
    return load.model.load(load.setting._replace(context=CONTEXT_LADDER[0])).setting.context


def _describe(outcome: Outcome, index: int) -> str:
    load = outcome.loads[index]
    return (
        f"{load.model.variant.tag} ({load.model.variant.quant}, "
        f"{format_tokens(outcome.proposal.picks[index].context)} tokens, "
        f"{format_count(load.setting.parallel, 'slot')}, {load.setting.cache_type} cache)"
    )
