"""What a reader of a plan or an estimate should know that its figures do not show."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from ollama_deploy.sizing.batches import batch_limit, whole_image_tokens
from ollama_deploy.sizing.engines import NEWEST_KNOWN_VERSION, Engine
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.runners import Setting
from ollama_deploy.units import format_bytes, format_count, format_tokens


def estimate_notes(model: SizedModel, asked: Setting, hardware: Hardware | None) -> Iterator[str]:
    load = model.load(asked)
    yield from release_notes(model.engine)
    if reason := model.context_obstacle(asked):
        yield f"{reason}."
    else:
        yield from trained_length_notes(model.geometry, asked.context)
    yield from model_notes(load, asked)
    if hardware:
        yield from load_limit_notes(load, hardware)
        yield from backend_limit_notes(load, hardware)
    elif obstacle := model.obstacle(asked):
        yield f"{obstacle}."


def release_notes(engine: Engine) -> Iterator[str]:
    if engine.is_newer_than_known:
        yield (
            f"Ollama {engine.ollama_version} is newer than any release that ollama-deploy knows, "
            f"so it is sized by the rules of {NEWEST_KNOWN_VERSION}. On a host, verification "
            "shows whether they still hold."
        )


def trained_length_notes(geometry: Geometry, context: int) -> Iterator[str]:
    if (trained := geometry.trained_context) and context > trained:
        yield f"The model was trained for {format_tokens(trained)} tokens; more needs RoPE scaling."


def architecture_notes(tag: str, geometry: Geometry) -> Iterator[str]:
    if not geometry.known:
        yield (
            f"{tag} has an unknown architecture, '{geometry.architecture}', so it is sized "
            "for the expensive case: a full cache in every layer."
        )


def model_notes(load: ModelLoad, asked: Setting) -> Iterator[str]:
    model, granted = load.model, load.setting
    tag = model.variant.tag
    yield from architecture_notes(tag, model.geometry)
    if granted.parallel < asked.parallel:
        yield (
            f"{tag} gets 1 slot, not {asked.parallel}: "
            f"{model.engine.one_slot_reason(model.variant)}."
        )
    if granted.cache_type != asked.cache_type and load.kv_cache_bytes:
        yield (
            f"{tag} gets an f16 cache, not {asked.cache_type}: Ollama "
            f"{model.engine.ollama_version} runs it without flash attention."
        )


def load_limit_notes(load: ModelLoad, hardware: Hardware) -> Iterator[str]:
    limit = hardware.load_limit
    if limit and limit.proven_bytes < load.total_bytes <= limit.max_bytes:
        yield (
            f"The load of {format_bytes(load.total_bytes)} is above the proven "
            f"{format_bytes(limit.proven_bytes)}, and {limit.reason}. "
            "If it hangs, ask for less context."
        )


def backend_limit_notes(load: ModelLoad, hardware: Hardware) -> Iterator[str]:
    """For an exact setting, which is sized as it is given."""
    limit = batch_limit(load.model, load.setting.context, hardware.backend)
    if limit and load.setting.batch > limit.batch:
        yield f"A plan would use batch {limit.batch}: {limit.reason}."
    if load.setting.parallel > 1 and hardware.one_slot_reason:
        yield f"A plan would use 1 slot: {hardware.one_slot_reason}."


def image_notes(load: ModelLoad, hardware: Hardware) -> Iterator[str]:
    """Ollama sets both of llama.cpp's batch sizes alike, so a large image does not abort it."""
    tokens, batch = whole_image_tokens(load.model), load.setting.batch
    if tokens > batch and batch_limit(load.model, load.setting.context, hardware.backend):
        yield (
            f"An image takes up to {tokens} tokens of {load.model.variant.tag}. With a batch of "
            f"{batch}, a large one is scaled down or read in pieces, and fine detail may be lost."
        )


def held_memory_notes(hardware: Hardware) -> Iterator[str]:
    for number, gpu in enumerate(hardware.gpus):
        if gpu.held_bytes:
            held = format_bytes(gpu.held_bytes)
            yield f"Other programs hold {held} of GPU {number} ({gpu.name})."
    if hardware.ram_held_bytes > hardware.ram_reserve_bytes:
        yield f"Other programs hold {format_bytes(hardware.ram_held_bytes)} of RAM."


def shared_runner_notes(residents: Sequence[ModelLoad]) -> Iterator[str]:
    for first, second in combinations(residents, 2):
        one, other = first.model.variant, second.model.variant
        if one.weights_id == other.weights_id and first.setting != second.setting:
            yield (
                f"Two resident entries have the weights of {one.tag} with different settings. "
                "Ollama keeps one runner for a file, so it reloads at each switch between them."
            )


def swapping_notes(residents: int, swapped: int) -> Iterator[str]:
    if residents and swapped:
        yield (
            f"Ollama keeps {format_count(residents, 'model')} loaded, so a request for one that "
            "is not resident unloads one that is."
        )
    elif swapped > 1:
        yield "The models are loaded one at a time. Mark those that must stay together as resident."
