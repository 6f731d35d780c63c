"""From a request, descriptions of its models and a machine, to a plan."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import default_serve_as, stored_name
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.environment import server_environment
from ollama_deploy.sizing.estimate import estimate_of, fit, speed_of
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.host_caches import bound_host_caches
from ollama_deploy.sizing.notes import plan_notes
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.refusal import refusal
from ollama_deploy.sizing.rejections import rejections
from ollama_deploy.sizing.request import Choices, PlanRequest, Situation
from ollama_deploy.sizing.residence import max_loaded
from ollama_deploy.sizing.solution import solve
from ollama_deploy.sizing.speed import Speed
from ollama_deploy.sizing.twins import plan_twins_once

_BARE_MACHINE = Situation()


def plan(
    request: PlanRequest,
    descriptions: Sequence[Description],
    hardware: Hardware,
    situation: Situation = _BARE_MACHINE,
    *,
    remedy: bool = True,
) -> Plan:
    """The best plan that fits, or one with `fits` false and a refusal that says what would.

    That takes longer to find than a plan, so without `remedy` there is no refusal.
    """
    _check_served_names(request.models)
    return plan_twins_once(partial(_plan, hardware, remedy), request, descriptions, situation)


def _plan(
    hardware: Hardware,
    remedy: bool,
    request: PlanRequest,
    descriptions: Sequence[Description],
    situation: Situation,
) -> Plan:
    solution = solve(Problem(request, descriptions, hardware, situation))
    problem, _, outcome, kept, replanned = solution
    limit = max_loaded(problem, outcome, kept.max_loaded if kept else None)
    has_caches = problem.engine.uses_llama_server
    chosen = Plan(
        fits=outcome.shortfall is None,
        usable_bytes=hardware.usable_bytes,
        kv_cache_type=outcome.proposal.cache_type,
        parallel=outcome.proposal.parallel,
        spread=outcome.spread,
        max_loaded=limit,
        default_context=_default_context(problem, outcome, kept),
        host_caches=bound_host_caches(problem, outcome, kept, limit) if has_caches else None,
        ollama_version=request.ollama_version,
        environment={},
        models=tuple(_planned(problem, outcome, kept, n) for n in range(len(request.models))),
        rejected=tuple(rejections(solution)),
        notes=tuple(dict.fromkeys(plan_notes(problem, outcome, replanned=replanned))),
        refusal=refusal(problem, outcome) if outcome.shortfall and remedy else None,
    )
    return chosen.replace(environment=server_environment(chosen, hardware.backend))


def served_name(model: ModelRequest) -> str:
    return model.serve_as or default_serve_as(model.name)


def _check_served_names(models: Sequence[ModelRequest]) -> None:
    if not models:
        raise BadInputError("There are no models to plan. Name at least one, such as qwen3:8b.")
    names = Counter(stored_name(served_name(model)) for model in models)
    for model in models:
        if names[stored_name(served_name(model))] > 1:
            raise BadInputError(
                f"Two models would be served as '{served_name(model)}'. "
                "List the model once, or give each entry its own serve_as."
            )


def _default_context(problem: Problem, outcome: Outcome, kept: Choices | None) -> int:
    """The largest planned context, lowered until every model fits at it."""
    planned = {load.setting.context for load in outcome.loads}
    lowest, highest = min(planned), max(planned)
    if kept and kept.default_context:
        highest = min(highest, kept.default_context)
    for context in sorted({*planned, *CONTEXT_LADDER}, reverse=True):
        if lowest < context <= highest:
            picks = tuple(
                pick._replace(
                    quants=(load.model,),
                    context=load.context_granted_for(context),
                    batch=load.setting.batch,
                )
                for pick, load in zip(outcome.proposal.picks, outcome.loads, strict=True)
            )
            trial = problem.judge(outcome.proposal._replace(picks=picks, spread=outcome.spread))
            is_alike = (
                trial.spread == outcome.spread and trial.spilled_bytes <= outcome.spilled_bytes
            )
            if trial.shortfall is None and is_alike:
                return context
    return lowest


def _planned(problem: Problem, outcome: Outcome, kept: Choices | None, index: int) -> PlannedModel:
    request, hardware = problem.request.models[index], problem.models[index].hardware
    load, placement, spill = outcome.loads[index], outcome.placements[index], outcome.spill(index)
    model, on_gpu = load.model, bool(hardware.gpus)
    at_fault = outcome.shortfall is not None and index in outcome.culprits
    speed = speed_of(load, placement, hardware, problem.request.depth)
    parameters = {"num_ctx": load.setting.context, "num_batch": load.setting.batch}
    if model.draft_tokens != model.own_draft_tokens:
        parameters["draft_num_predict"] = model.draft_tokens
    if problem.hardware.gpus and not on_gpu:
        parameters["num_gpu"] = 0
    if kept and kept.models[index].use_mmap is False:
        parameters["use_mmap"] = False
    return PlannedModel(
        **dict(estimate_of(load)),
        **dict(Speed() if outcome.shortfall else speed),
        name=request.name,
        serve_as=served_name(request),
        resident=request.resident,
        embedding=model.variant.embedding,
        capabilities=model.variant.capabilities,
        device="gpu" if on_gpu else "cpu",
        offload=spill.kind,
        offloaded_layers=spill.layers,
        offloaded_bytes=spill.size_bytes,
        ram_bytes=placement.ram_bytes,
        parameters=parameters,
        fits=placement.shortfall is None and not at_fault,
        usable_bytes=hardware.usable_bytes,
        required_bytes=placement.required_bytes if on_gpu else placement.ram_bytes,
        gpu_bytes=placement.gpu_bytes if on_gpu else (),
        gpu_weights_bytes=max(model.gpu_weights_bytes() - spill.size_bytes, 0) if on_gpu else 0,
        max_context=fit(model, load.setting, hardware, request.offload).max_context,
    )
