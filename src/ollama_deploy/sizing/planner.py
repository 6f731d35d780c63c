"""From a request, descriptions of its models and a machine, to a plan."""

from collections.abc import Iterable, Iterator, Sequence

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import default_serve_as, stored_name
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing import notes
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.environment import server_environment
from ollama_deploy.sizing.estimate import estimate_of, max_context
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.host_caches import bound_host_caches
from ollama_deploy.sizing.plan import Plan, PlannedModel, Rejection
from ollama_deploy.sizing.problem import Outcome, Pick, Problem, Proposal
from ollama_deploy.sizing.refusal import refusal
from ollama_deploy.sizing.request import Choices, PlanRequest, Situation
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.sizing.speed import load_speed

_BARE_MACHINE = Situation()


def plan(
    request: PlanRequest,
    descriptions: Sequence[Description],
    hardware: Hardware,
    situation: Situation = _BARE_MACHINE,
) -> Plan:
    """The best plan that fits, or one with `fits` false and a refusal that says what would."""
    _check_served_names(request.models)
    problem = Problem(request, descriptions, hardware, situation)
    deployed = _deployed_outcome(problem)
    unsafe = deployed if deployed and _was_unsafe(problem, deployed) else None
    # A plan that is replaced for its own safety keeps its quants, so nothing is downloaded.
    search = PlanSearch(problem, quants_of=unsafe.proposal if unsafe else None)
    outcome, kept = search.best, None
    if deployed and not unsafe:
        outcome, kept = deployed, situation.deployed
    proposal = outcome.proposal

    default_context = _default_context(problem, outcome, kept)
    has_host_caches = problem.engine.uses_llama_server
    host_caches = bound_host_caches(problem, outcome, kept) if has_host_caches else None
    return Plan(
        fits=outcome.shortfall is None,
        usable_bytes=hardware.usable_bytes,
        kv_cache_type=proposal.cache_type,
        parallel=proposal.parallel,
        spread=outcome.spread,
        default_context=default_context,
        host_caches=host_caches,
        ollama_version=request.ollama_version,
        environment=server_environment(
            backend=hardware.backend,
            default_context=default_context,
            parallel=proposal.parallel,
            cache_type=proposal.cache_type,
            loaded_models=len(problem.groups[0]),
            spread=outcome.spread,
            host_caches=host_caches,
        ),
        models=tuple(_planned(problem, outcome, index) for index in range(len(request.models))),
        rejected=tuple(_with_quants(_rejected(problem, search, outcome), descriptions)),
        notes=tuple(dict.fromkeys(_notes(problem, outcome, replanned=unsafe is not None))),
        refusal=refusal(problem, outcome) if outcome.shortfall else None,
    )


def _served_name(model: ModelRequest) -> str:
    return model.serve_as or default_serve_as(model.name)


def _check_served_names(models: Sequence[ModelRequest]) -> None:
    if not models:
        raise BadInputError("There are no models to plan. Name at least one, such as qwen3:8b.")
    names = [stored_name(_served_name(model)) for model in models]
    for model, name in zip(models, names, strict=True):
        if names.count(name) > 1:
            raise BadInputError(
                f"Two models would be served as '{_served_name(model)}'. "
                "List the model once, or give each entry its own serve_as."
            )


def _deployed_outcome(problem: Problem) -> Outcome | None:
    """The deployed choices, within this backend's limits, if they are still allowed and fit."""
    choices = problem.situation.deployed
    if (
        choices is None
        or [model.name for model in choices.models] != [m.name for m in problem.request.models]
        or choices.kv_cache_type not in problem.cache_types
    ):
        return None
    parallel = 1 if problem.hardware.one_slot_reason else choices.parallel
    if parallel not in problem.slot_counts:
        return None
    picks = []
    for choice, model in zip(choices.models, problem.models, strict=True):
        quants = tuple(quant for quant in model.quants if quant.variant.tag == choice.tag)
        if not quants or choice.context not in model.contexts:
            return None
        picks.append(Pick(quants, choice.context, choice.batch))
    spread = problem.request.spread or (choices.spread and len(problem.hardware.gpus) > 1)
    outcome = problem.judge(Proposal(parallel, choices.kv_cache_type, tuple(picks), spread))
    return None if outcome.shortfall else outcome


def _was_unsafe(problem: Problem, deployed: Outcome) -> bool:
    """Whether the backend's limits took slots or batch from the deployed choices."""
    choices = problem.situation.deployed
    assert choices is not None
    return deployed.proposal.parallel < choices.parallel or any(
        load.setting.batch < choice.batch
        for load, choice in zip(deployed.loads, choices.models, strict=True)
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
                Pick(
                    (load.model,),
                    load.model.load(load.setting._replace(context=context)).setting.context,
                    load.setting.batch,
                )
                for load in outcome.loads
            )
            trial = problem.judge(outcome.proposal._replace(picks=picks, spread=outcome.spread))
            if trial.shortfall is None and trial.spread == outcome.spread:
                return context
    return lowest


def _planned(problem: Problem, outcome: Outcome, index: int) -> PlannedModel:
    request, load = problem.request.models[index], outcome.loads[index]
    placement = next(
        placement
        for group, placement in zip(problem.groups, outcome.placements, strict=True)
        if index in group
    )
    at_fault = outcome.shortfall is not None and index in outcome.culprits
    return PlannedModel(
        **dict(estimate_of(load)),
        **dict(load_speed(load, problem.hardware, placement.gpu_bytes, problem.request.depth)),
        name=request.name,
        serve_as=_served_name(request),
        resident=request.resident,
        embedding=load.model.variant.embedding,
        fits=placement.shortfall is None and not at_fault,
        usable_bytes=problem.hardware.usable_bytes,
        required_bytes=placement.required_bytes,
        gpu_bytes=placement.gpu_bytes,
        max_context=max_context(load.model, load.setting, problem.hardware),
    )


def _rejected(problem: Problem, search: PlanSearch, outcome: Outcome) -> Iterator[Rejection]:
    if outcome.shortfall:
        for index in outcome.culprits:
            tag = outcome.loads[index].model.variant.tag
            yield Rejection(candidate=tag, reason=outcome.shortfall.reason)
    elif any(model.stored for model in problem.models):
        yield from _displaced_by_stored(problem, search)
    yield from search.rejected
    if _decisions(outcome) != _decisions(search.best):
        yield Rejection(
            candidate="a new plan",
            reason="the deployed one still fits, and stays until the inventory or hardware changes",
        )
    for model in problem.models:
        yield from model.excluded
    asked = problem.request.parallel
    if asked != 1 and (asked or problem.slot_counts == (1,)):
        reasons = [problem.engine.one_slot_reason(load.model.variant) for load in outcome.loads]
        if problem.slot_counts == (1,):
            reasons.append(problem.hardware.one_slot_reason)
        for reason in dict.fromkeys(filter(None, reasons)):
            yield Rejection(candidate=f"{asked or 'more'} slots", reason=reason)


def _with_quants(
    rejections: Iterable[Rejection], descriptions: Sequence[Description]
) -> Iterator[Rejection]:
    """A tag such as 'llama3.3:70b', or a file's path, does not say which quant lost."""
    quants = {variant.tag: variant.quant for found in descriptions for variant in found.variants}
    for rejection in rejections:
        name = rejection.candidate
        if (quant := quants.get(name)) and quant not in name.upper().replace("FP16", "F16"):
            name = f"{name} ({quant})"
        yield Rejection(candidate=name, reason=rejection.reason)


def _displaced_by_stored(problem: Problem, search: PlanSearch) -> Iterator[Rejection]:
    """Name the quant that an empty store would have got."""
    afresh = PlanSearch(problem, keep_stored=False)
    explained = {rejection.candidate for rejection in search.rejected}
    for kept, fresh in zip(search.best.loads, afresh.best.loads, strict=True):
        better = fresh.model.variant
        if better.quant != kept.model.variant.quant:
            explained.add(better.tag)
            yield Rejection(
                candidate=better.tag,
                reason=f"it would be the better choice, but {kept.model.variant.quant} is already "
                f"in the store; ask for quant {better.quant} to switch",
            )
    tags = {quant.variant.tag for model in problem.models for quant in model.quants} - explained
    yield from (rejection for rejection in afresh.rejected if rejection.candidate in tags)


def _decisions(outcome: Outcome) -> list[object]:
    return [(load.model, load.setting) for load in outcome.loads]


def _notes(problem: Problem, outcome: Outcome, *, replanned: bool) -> Iterator[str]:
    proposal, hardware = outcome.proposal, problem.hardware
    yield from notes.release_notes(problem.engine)
    if replanned:
        yield (
            f"The deployed plan has a larger batch or more slots than suit {hardware.backend} on "
            "this chip, so it is planned again with the same quants."
        )
    if proposal.parallel < (pinned := problem.request.parallel or 1):
        yield (
            f"The server gets 1 slot, not {pinned}: Ollama gives these models no more, and "
            f"{hardware.one_slot_reason}."
        )
    for description, load in zip(problem.descriptions, outcome.loads, strict=True):
        asked = load.setting._replace(parallel=proposal.parallel, cache_type=proposal.cache_type)
        yield from description.notes
        yield from notes.model_notes(load, asked)
        if outcome.shortfall is None:
            yield from notes.load_limit_notes(load, hardware)
            yield from notes.image_notes(load, hardware)
    yield from notes.held_memory_notes(hardware)
    residents = [
        load
        for load, model in zip(outcome.loads, problem.request.models, strict=True)
        if model.resident
    ]
    yield from notes.shared_runner_notes(residents)
    yield from notes.swapping_notes(len(residents), len(problem.models) - len(residents))
