"""From a request, descriptions of its models and a machine, to a plan."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Description
from ollama_deploy.models.names import default_serve_as, stored_name
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.environment import server_environment
from ollama_deploy.sizing.estimate import estimate_of, fit
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.notes import plan_notes
from ollama_deploy.sizing.placement import MIN_CHECKPOINTS
from ollama_deploy.sizing.plan import HostCaches, Plan, PlannedModel, Rejection
from ollama_deploy.sizing.problem import CONTEXT_LADDER, Outcome, Pick, Problem, Proposal
from ollama_deploy.sizing.request import Choices, PlanRequest, Situation
from ollama_deploy.sizing.residence import crowd, max_loaded
from ollama_deploy.sizing.search import PlanSearch, refusal
from ollama_deploy.sizing.speed import speed_on, token_reads
from ollama_deploy.units import MIB

Reasons = Iterator[tuple[str, str]]  # each candidate that lost, and why

_BARE_MACHINE = Situation()
_CHECKPOINTS = (32, 16, 8, 4, MIN_CHECKPOINTS)
_PROMPT_CACHE_MIB = (8192, 4096, 2048, 1024, 512, 256, 0)


def plan(
    request: PlanRequest,
    descriptions: Sequence[Description],
    hardware: Hardware,
    situation: Situation = _BARE_MACHINE,
) -> Plan:
    """The best plan that fits, or one with `fits` false and a refusal that says what would."""
    _check_served_names(request.models)
    problem = Problem(request, descriptions, hardware, situation)
    chosen = _solve(problem)
    if not chosen.fits and situation.deployed and problem.residents and problem.swapped:
        # A deployed server whose models can only take turns is left to work as it does.
        in_turns = Problem(request, descriptions, hardware, situation, evicts_residents=True)
        if _took_turns(situation.deployed, problem) and _deployed_outcome(in_turns)[0]:
            return _solve(in_turns)
    return chosen


def _took_turns(deployed: Choices, problem: Problem) -> bool:
    return (deployed.max_loaded or 0) <= len(problem.residents)


def _solve(problem: Problem) -> Plan:
    request, hardware, situation = problem.request, problem.hardware, problem.situation
    deployed, unsafe = _deployed_outcome(problem)
    keep = [] if request.priority == "quality" else [model.stored for model in problem.models]
    if deployed and unsafe:  # it is replaced, but keeps its quants so that nothing is downloaded
        keep = [pick.quants for pick in deployed.proposal.picks]
    search = PlanSearch(problem, keep)
    outcome, kept = search.best, None
    if deployed and not unsafe:
        outcome, kept = deployed, situation.deployed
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
        host_caches=_bound_host_caches(problem, outcome, kept, limit) if has_caches else None,
        ollama_version=request.ollama_version,
        environment={},
        models=tuple(_planned(problem, outcome, index) for index in range(len(request.models))),
        rejected=tuple(_rejections(_rejected(problem, search, outcome), problem.descriptions)),
        notes=tuple(dict.fromkeys(plan_notes(problem, outcome, replanned=unsafe))),
        refusal=refusal(problem, outcome) if outcome.shortfall else None,
    )
    return chosen.replace(environment=server_environment(chosen, hardware.backend))


def _served_name(model: ModelRequest) -> str:
    return model.serve_as or default_serve_as(model.name)


def _check_served_names(models: Sequence[ModelRequest]) -> None:
    if not models:
        raise BadInputError("There are no models to plan. Name at least one, such as qwen3:8b.")
    names = Counter(stored_name(_served_name(model)) for model in models)
    for model in models:
        if names[stored_name(_served_name(model))] > 1:
            raise BadInputError(
                f"Two models would be served as '{_served_name(model)}'. "
                "List the model once, or give each entry its own serve_as."
            )


def _deployed_outcome(problem: Problem) -> tuple[Outcome | None, bool]:
    """The deployed choices if they are still allowed and fit, and whether they were unsafe.

    They were if the backend's limits take slots or batch from them.
    """
    choices, names = problem.situation.deployed, [model.name for model in problem.request.models]
    if choices is None or [model.name for model in choices.models] != names:
        return None, False
    parallel = 1 if problem.hardware.one_slot_reason else choices.parallel
    if parallel not in problem.slot_counts or choices.kv_cache_type not in problem.cache_types:
        return None, False
    picks = []
    for choice, model in zip(choices.models, problem.models, strict=True):
        quants = tuple(quant for quant in model.quants if quant.variant.tag == choice.tag)
        if not quants or choice.context not in model.contexts:
            return None, False
        picks.append(Pick(quants, choice.context, choice.batch))
    spread = problem.request.spread or (choices.spread and len(problem.hardware.gpus) > 1)
    outcome = problem.judge(Proposal(parallel, choices.kv_cache_type, tuple(picks), spread))
    pairs = zip(outcome.loads, picks, strict=True)
    unsafe = parallel < choices.parallel or any(load.setting.batch < p.batch for load, p in pairs)
    return (None, False) if outcome.shortfall else (outcome, unsafe)


def _default_context(problem: Problem, outcome: Outcome, kept: Choices | None) -> int:
    """The largest planned context, lowered until every model fits at it."""
    planned = {load.setting.context for load in outcome.loads}
    lowest, highest = min(planned), max(planned)
    if kept and kept.default_context:
        highest = min(highest, kept.default_context)
    for context in sorted({*planned, *CONTEXT_LADDER}, reverse=True):
        if lowest < context <= highest:
            picks = tuple(
                Pick((load.model,), load.context_granted_for(context), load.setting.batch)
                for load in outcome.loads
            )
            trial = problem.judge(outcome.proposal._replace(picks=picks, spread=outcome.spread))
            if trial.shortfall is None and trial.spread == outcome.spread:
                return context
    return lowest


def _planned(problem: Problem, outcome: Outcome, index: int) -> PlannedModel:
    request, hardware = problem.request.models[index], problem.hardware
    load, placement = outcome.loads[index], outcome.placements[index]
    model, depth = load.model, min(problem.request.depth, load.setting.context)
    reads = token_reads(model.variant, model.geometry, depth, load.setting.cache_type)
    at_fault = outcome.shortfall is not None and index in outcome.culprits
    return PlannedModel(
        **dict(estimate_of(load)),
        **dict(speed_on(reads, hardware, placement.gpu_bytes)),
        name=request.name,
        serve_as=_served_name(request),
        resident=request.resident,
        embedding=model.variant.embedding,
        fits=placement.shortfall is None and not at_fault,
        usable_bytes=hardware.usable_bytes,
        required_bytes=placement.required_bytes,
        gpu_bytes=placement.gpu_bytes,
        gpu_weights_bytes=model.gpu_weights_bytes() if hardware.gpus else 0,
        max_context=fit(model, load.setting, hardware).max_context,
    )


def _rejected(problem: Problem, search: PlanSearch, outcome: Outcome) -> Reasons:
    if outcome.shortfall:
        for index in outcome.culprits:
            yield outcome.loads[index].model.variant.tag, outcome.shortfall.reason
    elif any(model.stored for model in problem.models):
        yield from _displaced_by_stored(problem, search)
    yield from search.rejected.items()
    pairs = zip(outcome.loads, search.best.loads, strict=True)
    if any((kept.model, kept.setting) != (best.model, best.setting) for kept, best in pairs):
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


def _rejections(reasons: Reasons, descriptions: Sequence[Description]) -> Iterator[Rejection]:
    """A tag such as 'llama3.3:70b', or a file's path, does not say which quant lost."""
    quants = {variant.tag: variant.quant for found in descriptions for variant in found.variants}
    for name, reason in reasons:
        if (quant := quants.get(name)) and quant not in name.upper().replace("FP16", "F16"):
            name = f"{name} ({quant})"
        yield Rejection(candidate=name, reason=reason)


def _displaced_by_stored(problem: Problem, search: PlanSearch) -> Reasons:
    """Name the quant that an empty store would have got."""
    afresh = PlanSearch(problem)
    explained = set(search.rejected)
    for kept, fresh in zip(search.best.loads, afresh.best.loads, strict=True):
        better, stored = fresh.model.variant, kept.model.variant.quant
        if better.quant != stored:
            explained.add(better.tag)
            found = f"it would be the better choice, but {stored} is already downloaded"
            yield better.tag, f"{found}; ask for quant {better.quant} to switch"
    tags = {quant.variant.tag for model in problem.models for quant in model.quants} - explained
    yield from ((tag, reason) for tag, reason in afresh.rejected.items() if tag in tags)


def _bound_host_caches(
    problem: Problem, outcome: Outcome, kept: Choices | None, limit: int | None
) -> HostCaches:
    """Bound the caches that llama-server grows in RAM after a load, unseen by Ollama's scheduler.

    Left alone, each runner takes up to 8 GiB for prompts and 32 checkpoints for each slot. They get
    at most half of the spare RAM, since one long prompt may overshoot the bound.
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
