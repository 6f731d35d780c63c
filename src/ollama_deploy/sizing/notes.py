"""What a reader of a plan or an estimate should know that its figures do not show."""

from collections.abc import Iterator

from ollama_deploy.sizing.engines import NEWEST_KNOWN_VERSION, Engine, Setting
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.offload import allowed_offload
from ollama_deploy.sizing.problem import Outcome, Problem
from ollama_deploy.sizing.search import WORKING_CONTEXT
from ollama_deploy.units import format_bytes, format_count, format_tokens
from ollama_deploy.versions import parse_version


def estimate_notes(model: SizedModel, asked: Setting, hardware: Hardware | None) -> Iterator[str]:
    load = model.load(asked)
    yield from _release_notes(model.engine)
    if reason := model.context_obstacle(asked):
        yield f"{reason}."
    else:
        yield from trained_length_notes(model.geometry, asked.context)
    yield from _load_notes(load, asked.parallel, asked.cache_type, hardware)
    if hardware:
        # An exact setting is sized as it is given, even beyond the backend's limits.
        limit = model.batch_limit(load.setting.context, hardware)
        if limit and load.setting.batch > limit.batch:
            yield f"A plan would use batch {limit.batch}: {limit.reason}."
        if load.setting.parallel > 1 and hardware.one_slot_reason:
            yield f"A plan would use 1 slot: {hardware.one_slot_reason}."
    elif obstacle := model.obstacle(asked):
        yield f"{obstacle}."


def plan_notes(problem: Problem, outcome: Outcome, *, replanned: bool) -> Iterator[str]:
    proposal, hardware = outcome.proposal, problem.hardware
    yield from _release_notes(problem.engine)
    if replanned:
        yield (
            f"The deployed batch or number of slots is too large for {hardware.backend} on this "
            "chip, so the models are planned again. They keep their quants."
        )
    if proposal.parallel < (pinned := problem.request.parallel or 1):
        yield (
            f"The server gets 1 slot, not {pinned}: Ollama would give these models only one "
            f"anyway, and {hardware.one_slot_reason}."
        )
    loaded_on = None if outcome.shortfall else hardware
    for index, (description, load) in enumerate(
        zip(problem.descriptions, outcome.loads, strict=True)
    ):
        own = problem.models[index].hardware
        yield from description.notes
        yield from _load_notes(load, proposal.parallel, proposal.cache_type, loaded_on)
        # Ollama sets both of llama.cpp's batch sizes alike, so a large image does not abort it.
        tokens, (context, _, _, batch, _) = load.model.whole_image_tokens(), load.setting
        if loaded_on and tokens > batch and load.model.batch_limit(context, own):
            yield (
                f"An image takes up to {tokens} tokens of {load.model.variant.tag}. With a batch "
                f"of {batch}, a large one is scaled down or read in pieces, and may lose detail."
            )
        if loaded_on:
            yield from _ram_notes(problem, outcome, index)
            least = problem.request.min_speed
            if least and (problem.expected_speed(outcome, index) or least) < least:
                yield f"{load.model.variant.tag} does not reach the minimum of {least:g} tokens/s."
    for number, gpu in enumerate(hardware.gpus):
        if gpu.held_bytes:
            held = format_bytes(gpu.held_bytes)
            yield f"Other programs hold {held} of GPU {number} ({gpu.name})."
    if hardware.ram_held_bytes > hardware.ram_reserve_bytes:
        yield f"Other programs hold {format_bytes(hardware.ram_held_bytes)} of RAM."
    yield from _residence_notes(problem, outcome.loads)


def _ram_notes(problem: Problem, outcome: Outcome, index: int) -> Iterator[str]:
    load, candidates = outcome.loads[index], problem.models[index]
    tag, hardware, wish = load.model.variant.tag, candidates.hardware, candidates.request
    if outcome.spill(index).size_bytes:
        yield (
            f"With weights in RAM, {tag} reads a long prompt several times more slowly than it "
            "would on the GPU alone."
        )
    working = max(context for context in (0, *candidates.contexts) if context <= WORKING_CONTEXT)
    could_spill = allowed_offload(load.model, wish.offload, hardware.with_ample_ram()) != "none"
    could_spill &= not problem.shares_gpus and problem.request.priority != "speed"
    if hardware.ram_assumed and could_spill and load.setting.context < working:
        yield f"{tag} could have a longer context with some weights in RAM. Add --ram to plan that."
    if hardware.ram_assumed and not hardware.gpus:
        assumed = format_bytes(hardware.ram_bytes)
        yield f"A model on the CPU is planned for an assumed {assumed} of RAM. --ram gives yours."
    if load.model.variant.embedding and problem.hardware.gpus and not hardware.gpus:
        yield (
            f"{tag} runs on the CPU, and leaves the GPU to the other models. Ollama may still "
            "unload it when it loads one of them; it then comes back at its next request."
        )


def trained_length_notes(geometry: Geometry, context: int) -> Iterator[str]:
    if (trained := geometry.trained_context) and context > trained:
        yield (
            f"The model was trained for {format_tokens(trained)} tokens. For a longer context, "
            "turn on the engine's RoPE scaling, such as YaRN."
        )


def architecture_notes(tag: str, geometry: Geometry) -> Iterator[str]:
    if not geometry.known:
        yield (
            f"{tag} has an unknown architecture, '{geometry.architecture}', so it is sized "
            "for the worst case: every layer caches the whole context. It may need less."
        )


def _release_notes(engine: Engine) -> Iterator[str]:
    if engine.is_ollama and engine.release > parse_version(NEWEST_KNOWN_VERSION):
        yield (
            f"Ollama {engine.ollama_version} is newer than any release that ollama-deploy knows, "
            f"so it is sized by the rules of {NEWEST_KNOWN_VERSION}. On a host, verification "
            "shows whether they still hold."
        )


def _load_notes(
    load: ModelLoad, slots: int, cache_type: str, hardware: Hardware | None
) -> Iterator[str]:
    model, granted = load.model, load.setting
    tag = model.variant.tag
    yield from architecture_notes(tag, model.geometry)
    if granted.parallel < slots:
        yield f"{tag} gets 1 slot, not {slots}: {model.engine.one_slot_reason(model.variant)}."
    if granted.cache_type != cache_type and load.kv_cache_bytes:
        yield (
            f"{tag} gets an f16 cache, not {cache_type}: Ollama "
            f"{model.engine.ollama_version} runs it without flash attention, which that type needs."
        )
    limit = hardware.load_limit if hardware else None
    if limit and limit.proven_bytes < load.total_bytes <= limit.max_bytes:
        yield (
            f"{tag} takes {format_bytes(load.total_bytes)}. No more than "
            f"{format_bytes(limit.proven_bytes)} is known to work, and {limit.reason}. "
            "If the machine hangs, ask for a shorter context."
        )


def _residence_notes(problem: Problem, loads: list[ModelLoad]) -> Iterator[str]:
    by_weights: dict[str, ModelLoad] = {}
    for index in problem.residents:
        by_weights.setdefault(loads[index].model.variant.weights_id, loads[index])
    for load in loads:
        first = by_weights.get(load.model.variant.weights_id, load)
        if first.setting != load.setting:
            yield (
                f"Two models use the file of {first.model.variant.tag} with different "
                "settings, so Ollama reloads it at each switch. Give both the same context."
            )
    if problem.evicts_residents:
        yield (
            "The deployed plan is kept, but a model that is not resident has no room beside the "
            f"{format_count(len(problem.residents), 'resident model')}, and unloads one. A new "
            "plan would be refused: choose smaller models, or make fewer resident."
        )
    elif len(problem.swapped) > 1 and not problem.residents:
        yield "The models are loaded one at a time. To keep several loaded, mark them as resident."
