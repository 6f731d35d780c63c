"""When nothing fits: what is short, and the nearest request that would fit."""

from collections.abc import Collection, Iterator
from typing import Any

from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.candidates import CONTEXT_LADDER
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.sizing.presets import installed_ram_for
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.search import PlanSearch
from ollama_deploy.units import GIB, format_bytes, format_count, format_tokens

# What a request can give up, the most painful first.
_CONCESSIONS = ("quant", "slots", "context", "residence", "cache", "draft", "offload", "device")
_SERVER_WIDE = ("slots", "cache")
_AMPLE_RAM_BYTES = 2**50

Concession = tuple[str, int]  # with the model that makes it


def refusal(problem: Problem, failed: Outcome) -> str:
    assert failed.shortfall is not None
    # A small model on the CPU is not what the GPU lacks room for.
    blamed = [index for index in failed.culprits if failed.footprints[index].on_gpu]
    subject = " together with ".join(_describe(failed, i) for i in blamed or failed.culprits)
    verdict = "does not fit" if failed.shortfall.missing_bytes else "cannot be served"
    with_ram = list(_ways_with_ram(problem))
    nearest = _nearest(problem, failed) or ("" if with_ram else _last_resort(failed))
    return " ".join(
        [f"{subject} {verdict}: {failed.shortfall.reason}.", *with_ram, nearest]
    ).strip()


def _ways_with_ram(problem: Problem) -> Iterator[str]:
    """What would let the request stand: more RAM, a newer Ollama, or else splitting layers."""
    request, hardware = problem.request, problem.hardware
    if hardware.integrated or not hardware.gpus:
        return
    ample = hardware.replace(ram_bytes=_AMPLE_RAM_BYTES, ram_cap_bytes=None, ram_assumed=False)
    needs = []
    if not problem.engine.uses_llama_server:
        request = request.replace(ollama_version=".".join(map(str, LLAMA_SERVER_SINCE)))
        needs.append("Ollama 0.30 or later")
    by_layers = tuple(
        model.replace(offload="layers") if model.offload == "auto" else model
        for model in request.models
    )
    for models in dict.fromkeys([request.models, by_layers]):
        trial = Problem(
            request.replace(models=models), problem.descriptions, ample, problem.situation
        )
        best = PlanSearch(trial).best
        if best.shortfall or not best.spilled_bytes:
            continue
        ram_bytes = max(placement.ram_bytes for placement in best.placements)
        if hardware.ram_assumed:
            gib = installed_ram_for(ram_bytes) // GIB
            needs.append(f"{gib} GiB of RAM in the machine (--ram {gib}GiB)")
        elif ram_bytes > hardware.usable_ram_bytes:
            needs.append(f"{format_bytes(ram_bytes - hardware.usable_ram_bytes)} more RAM")
        if models != request.models:
            needs.insert(0, "the option offload set to layers")
        kinds = {best.spill(index).kind for index in range(len(models))}
        how = "layers in RAM, much more slowly," if "layers" in kinds else "experts in RAM"
        if needs:
            yield f"It would run with some {how} given {' and '.join(needs)}."
        return


def _nearest(problem: Problem, failed: Outcome) -> str | None:
    """Everything is given up, and then each thing that can be is taken back."""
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
    settings = {
        index: _describe(nearest, index) + ", not resident" * (("residence", index) in given_up)
        for index in everyone
    }
    changed = [text for index, text in settings.items() if text != _describe(failed, index)]
    return f"The nearest setting that fits is {'; '.join(changed or settings.values())}."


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
        kv_cache_type=None if ("cache", 0) in given_up else proposal.cache_type,
    )
    return problem.asking(request)


def _other_device(model: ModelRequest, embedding: bool) -> str:
    if model.device == "gpu":
        return "cpu" if embedding else "auto"
    return model.device


def _last_resort(failed: Outcome) -> str:
    if failed.shortfall and not failed.shortfall.missing_bytes:
        return "Choose another model, or a newer Ollama."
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
