"""When nothing fits: what is short, and the nearest request that would fit."""

from collections.abc import Collection, Iterator
from typing import Any

from ollama_deploy.models.quants import known_quant, nominal_bits
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.presets import installed_ram_for
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.units import GIB, format_bytes, format_count, format_tokens

# What a request can give up, the most painful first.
_CONCESSIONS = ("quant", "slots", "context", "residence", "cache", "draft", "offload", "device")
_SERVER_WIDE = ("slots", "cache")
# Those that the description of a setting does not show.
_DROPPED = {
    "residence": "not resident",
    "draft": "with draft off",
    "offload": "with offload auto",
    "device": "with device auto",
}

Concession = tuple[str, int]  # with the model that makes it


def refusal(problem: Problem, failed: Outcome) -> str:
    assert failed.shortfall is not None
    # A small model on the CPU is not what the GPU lacks room for.
    blamed = [index for index in failed.culprits if failed.footprints[index].on_gpu]
    blamed = blamed if failed.shortfall.missing_bytes else []
    subject = " together with ".join(_describe(failed, i) for i in blamed or failed.culprits)
    verdict = "does not fit" if failed.shortfall.missing_bytes else "cannot be served"
    with_ram, nearest = _way_with_ram(problem), _nearest(problem, failed)
    if not (with_ram or nearest) and (ample := _with_ample_ram(problem, problem.request)):
        nearest = _nearest(ample, failed, real=problem)
    remedies = [with_ram, nearest] if with_ram else [nearest, _way_by_layers(problem)]
    offered = [remedy for remedy in remedies if remedy] or [_last_resort(failed)]
    cause = f"{subject} {verdict}: {failed.shortfall.reason}."
    return " ".join([cause, *offered, *_pinning_names(problem, failed)]).strip()


def _with_ample_ram(problem: Problem, request: PlanRequest) -> Problem | None:
    """The same on a machine with RAM to spare, and a release that can use it beside a card."""
    if problem.hardware.integrated:
        return None
    ample = problem.hardware.with_ample_ram()
    if ample.gpus and not problem.engine.uses_llama_server:
        request = request.replace(ollama_version=".".join(map(str, LLAMA_SERVER_SINCE)))
    return Problem(request, problem.descriptions, ample, problem.situation)


def _needs(problem: Problem, wanted: Outcome) -> list[str]:
    """What the machine lacks for an outcome that was found with ample RAM."""
    hardware, needs = problem.hardware, []
    ram_bytes = max(placement.ram_bytes for placement in wanted.placements)
    installed_bytes = installed_ram_for(ram_bytes)
    gib, missing_bytes = installed_bytes // GIB, ram_bytes - hardware.usable_ram_bytes
    if hardware.ram_assumed:
        needs.append(f"{gib} GiB of RAM in the machine (--ram {gib}GiB)")
    elif ram_bytes > cpu_hardware(hardware.ram_bytes).usable_ram_bytes:
        needs.append(f"{gib} GiB of RAM in the machine")
    elif missing_bytes > 0:  # other programs hold it, or the service's limit does
        needs.append(f"{format_bytes(missing_bytes)} more free RAM")
    if wanted.spilled_bytes and not problem.engine.uses_llama_server:
        needs.append("Ollama 0.30 or later")
    return needs


def _way_with_ram(problem: Problem) -> str | None:
    """What would let the request stand as it is."""
    trial = _with_ample_ram(problem, problem.request)
    if trial is None or (best := _least_usable(trial)).shortfall:
        return None
    kinds = {best.spill(index).kind for index in range(len(best.loads))} - {"none"}
    how = f" with some {' and '.join(sorted(kinds))} in RAM" if kinds else ""
    needs = _needs(problem, best)
    return f"It would run{how} given {' and '.join(needs)}." if needs else None


def _way_by_layers(problem: Problem) -> str | None:
    models = tuple(
        model.replace(offload="layers") if model.offload == "auto" else model
        for model in problem.request.models
    )
    trial = _with_ample_ram(problem, problem.request.replace(models=models))
    if trial is None or (best := _least_usable(trial)).shortfall or not best.spilled_bytes:
        return None
    needs = " and ".join(_needs(problem, best))
    return (
        "With `offload: layers` (--offload layers), it would run much more slowly, with some "
        f"layers in RAM{f', given {needs}' if needs else ''}."
    )


def _least_usable(trial: Problem) -> Outcome:
    """With RAM to spare, a plan for the CPU would take far more of it than is needed."""
    if all(model.hardware.gpus for model in trial.models if not model.smallest.variant.embedding):
        return PlanSearch(trial).best
    return trial.judge_cheaply(trial.cheapest(), trial.cache_types)


def _pinning_names(problem: Problem, failed: Outcome) -> Iterator[str]:
    """No other quant of these was looked for."""
    for index in failed.culprits if failed.shortfall and failed.shortfall.missing_bytes else ():
        found = problem.descriptions[index]
        if (quant := found.pinned_quant) and known_quant(quant) and nominal_bits(quant) > 4:
            yield f"The name {found.name} pins {quant}. Leave that out to look for a smaller quant."


def _nearest(problem: Problem, failed: Outcome, real: Problem | None = None) -> str | None:
    """Everything is given up, and then each thing that can be is taken back.

    `real` is the actual problem, if this one has been given ample RAM.
    """
    everyone = range(len(failed.loads))
    given_up = {(kind, index) for kind in _CONCESSIONS for index in everyone}

    def fits(concessions: Collection[Concession]) -> bool:
        relaxed = _relax(problem, failed, concessions)
        return relaxed.judge_cheaply(relaxed.cheapest(), relaxed.cache_types).shortfall is None

    def take_back(kind: str, models: range) -> None:
        """All at once if possible, since most models are not at fault."""
        concessions = {(kind, index) for index in models}
        if fits(given_up - concessions):
            given_up.difference_update(concessions)
        elif len(models) > 1 and kind not in _SERVER_WIDE:
            take_back(kind, models[: len(models) // 2])
            take_back(kind, models[len(models) // 2 :])

    if not fits(given_up):
        return None
    for kind in _CONCESSIONS:
        take_back(kind, everyone)
    nearest = PlanSearch(_relax(problem, failed, given_up)).best

    def setting(index: int) -> str:
        dropped = (text for kind, text in _DROPPED.items() if (kind, index) in given_up)
        return ", ".join([_describe(nearest, index), *dropped])

    changed = [setting(index) for index in everyone if setting(index) != _describe(failed, index)]
    settings = "; ".join(changed or map(setting, everyone))
    needs = " and ".join(_needs(real, nearest)) if real else ""
    return f"The nearest setting that fits is {settings}{f', given {needs}' if needs else ''}."


def _relax(problem: Problem, failed: Outcome, given_up: Collection[Concession]) -> Problem:
    """The failed proposal as a request, with everything pinned but what is given up."""
    proposal = failed.proposal

    def relaxed(index: int, model: ModelRequest) -> ModelRequest:
        load, found = failed.loads[index], problem.descriptions[index].variants
        freed: dict[str, dict[str, Any]] = {
            "quant": {"quant": tuple(dict.fromkeys(variant.quant for variant in found))},
            "context": {
                "context": None,
                "min_context": load.context_granted_for(CONTEXT_LADDER[0]),
            },
            "residence": {"resident": False},
            "draft": {"draft": 0 if model.draft else model.draft},
            "offload": {"offload": "auto" if model.offload == "none" else model.offload},
            "device": {"device": _other_device(model, load.model.variant.embedding)},
        }
        changes = {"quant": (load.model.variant.quant,), "context": proposal.picks[index].context}
        for kind, change in freed.items():
            changes |= change if (kind, index) in given_up else {}
        return model.replace(**{"min_context": None} | changes)

    request = problem.request.replace(
        models=tuple(relaxed(*entry) for entry in enumerate(problem.request.models)),
        parallel=None if ("slots", 0) in given_up else proposal.parallel,
        force_parallel=problem.request.force_parallel and ("slots", 0) not in given_up,
        kv_cache_type=None if ("cache", 0) in given_up else proposal.cache_type,
    )
    return problem.asking(request)


def _other_device(model: ModelRequest, embedding: bool) -> str:
    if model.device == "gpu":
        return "cpu" if embedding else "auto"  # which is where `auto` would then put it
    return model.device


def _last_resort(failed: Outcome) -> str:
    if failed.shortfall and not failed.shortfall.missing_bytes:
        return "Choose another model, or a newer Ollama." if len(failed.culprits) == 1 else ""
    weights_bytes = max(failed.loads[index].weights_bytes for index in failed.culprits)
    return (
        f"No smaller setting fits either: the weights alone take {format_bytes(weights_bytes)}. "
        "Choose a smaller model, add a source that has a smaller quant, or free memory or disk."
    )


def _describe(outcome: Outcome, index: int) -> str:
    load, spill = outcome.loads[index], outcome.spill(index)
    beside_gpu = any(each.on_gpu for each in outcome.footprints)
    details = (
        load.model.variant.quant,
        f"{format_tokens(outcome.proposal.picks[index].context)} tokens",
        format_count(load.setting.parallel, "slot"),
        f"{load.setting.cache_type} cache",
        load.model.draft_tokens and "drafting",
        spill.size_bytes and f"{spill.kind} in RAM",
        beside_gpu and not outcome.footprints[index].on_gpu and "on the CPU",
    )
    return f"{load.model.variant.tag} ({', '.join(str(each) for each in details if each)})"
