"""Where loads that share the machine would go, and whether they fit there."""

from collections.abc import Sequence
from typing import NamedTuple

from ollama_deploy.sizing import scheduler
from ollama_deploy.sizing.hardware import Backend, Hardware, LoadLimit
from ollama_deploy.sizing.loads import ModelLoad
from ollama_deploy.sizing.runners import LLAMA_RUNNER, LLAMA_SERVER
from ollama_deploy.units import GIB, MIB, format_bytes

# Allowances for what a driver takes from each process on each GPU, outside the engine's buffers.
DRIVER_CONTEXT_BYTES: dict[Backend, int] = {
    "cuda": 512 * MIB,
    "rocm": 512 * MIB,
    "vulkan": 256 * MIB,
    "metal": 0,
}
# Ollama's own allowance for encoding an image. On a GPU it doubles as the margin.
VISION_WORKSPACE_BYTES = GIB
# With none, a windowed or recurrent model rereads the whole conversation at every turn.
MIN_CHECKPOINTS = 2


class Shortfall(NamedTuple):
    reason: str
    missing_bytes: int = 0


class Placement(NamedTuple):
    required_bytes: int  # of the usable memory, margins included
    gpu_bytes: tuple[int, ...]  # what each card holds
    ram_bytes: int  # with the fewest checkpoints, and no prompt cache
    shortfall: Shortfall | None


def place(loads: Sequence[ModelLoad], hardware: Hardware, *, spread: bool) -> Placement:
    """Put every layer of every load on the GPUs, or in RAM if there are none.

    Several loads on several cards are always spread: otherwise each card's share would depend on
    the order in which requests arrive.
    """
    if not hardware.gpus:
        ram_bytes = sum(_cpu_bytes(load) for load in loads) + (hardware.overhead_bytes or 0)
        return Placement(ram_bytes, (), ram_bytes, short_of(ram_bytes, hardware.usable_ram_bytes))

    free = hardware.usable_gpu_bytes
    cards = _cards(loads, hardware, spread=spread)
    gpu_bytes = _divide(loads, hardware, cards)
    # Lookup tables stay in RAM, but are never credited so far that the total exceeds the GPUs.
    required_bytes = max(
        _gpu_bytes(loads, hardware, len(cards)), sum(load.total_bytes for load in loads)
    )
    ram_bytes = sum(_host_bytes(load) for load in loads)
    if hardware.unified:
        ram_bytes += sum(gpu_bytes)
    shortfall = (
        short_of(required_bytes, sum(free[card] for card in cards))
        or _eviction(loads, hardware)
        or short_of(ram_bytes, hardware.usable_ram_bytes, " of RAM")
    )
    return Placement(required_bytes, gpu_bytes, ram_bytes, shortfall)


def over_load_limit(total_bytes: int, limit: LoadLimit | None, *, frugal: bool) -> Shortfall | None:
    """A frugal load has everything but its context at the cheapest that the request allows."""
    if limit is None:
        return None
    size = format_bytes(total_bytes)
    if total_bytes > limit.max_bytes:
        return Shortfall(
            f"a load of {size} is over the {format_bytes(limit.max_bytes)} limit: {limit.reason}",
            total_bytes - limit.max_bytes,
        )
    if total_bytes > limit.proven_bytes and not frugal:
        return Shortfall(
            f"a load of {size} is over the proven {format_bytes(limit.proven_bytes)}, "
            f"which is passed only for context: {limit.reason}",
            total_bytes - limit.proven_bytes,
        )
    return None


def _cards(loads: Sequence[ModelLoad], hardware: Hardware, *, spread: bool) -> list[int]:
    free = hardware.usable_gpu_bytes
    roomiest = max(range(len(free)), key=free.__getitem__)
    if len(free) == 1:
        return [roomiest]
    if len(loads) == 1 and not spread:
        if loads[0].model.runner is LLAMA_SERVER and loads[0].model.engine.name == "ollama":
            wanted_bytes = scheduler.free_bytes_for_one_card(loads[0])
        else:
            wanted_bytes = _gpu_bytes(loads, hardware, cards=1)
        if wanted_bytes <= free[roomiest]:
            return [roomiest]
    # A card with no room beyond its fixed costs gets no layers.
    fixed_bytes = _card_bytes(loads, hardware) + sum(_layer_bytes(load) for load in loads)
    return [card for card in range(len(free)) if free[card] > fixed_bytes] or [roomiest]


def _gpu_bytes(loads: Sequence[ModelLoad], hardware: Hardware, cards: int) -> int:
    # Layers are not cut, so each boundary between cards may strand nearly one.
    stranded_bytes = (cards - 1) * sum(_layer_bytes(load) for load in loads)
    return _divisible_bytes(loads) + cards * _card_bytes(loads, hardware) + stranded_bytes


def _divide(loads: Sequence[ModelLoad], hardware: Hardware, cards: list[int]) -> tuple[int, ...]:
    """The engine shares out layers in proportion to each card's room."""
    card_bytes = _card_bytes(loads, hardware)
    free = hardware.usable_gpu_bytes
    room = {card: max(free[card] - card_bytes, 1) for card in cards}
    layers_bytes, all_room = _divisible_bytes(loads), sum(room.values())
    return tuple(
        card_bytes + layers_bytes * room[card] // all_room if card in room else 0
        for card in range(len(free))
    )


def _divisible_bytes(loads: Sequence[ModelLoad]) -> int:
    return sum(load.gpu_bytes - load.compute_bytes - load.model.projector_bytes for load in loads)


def _card_bytes(loads: Sequence[ModelLoad], hardware: Hardware) -> int:
    """What every card in use must hold, however few layers it gets."""
    margin_bytes = max(
        max(load.model.runner.gpu_margin_bytes, _vision_bytes(load)) for load in loads
    )
    if hardware.overhead_bytes is not None:
        margin_bytes = hardware.overhead_bytes - len(loads) * DRIVER_CONTEXT_BYTES[hardware.backend]
    # Ollama keeps room for the projector on each card, though only one holds it.
    return margin_bytes + sum(
        _working_bytes(load, hardware) + load.model.projector_bytes for load in loads
    )


def _working_bytes(load: ModelLoad, hardware: Hardware) -> int:
    working_bytes = load.compute_bytes
    if hardware.backend in ("cuda", "rocm"):
        working_bytes += load.dequantized_layer_bytes
    if load.model.runner is LLAMA_RUNNER:
        set_aside_bytes = scheduler.llama_runner_graph_bytes(load) + _layer_bytes(load)
        working_bytes = max(working_bytes, set_aside_bytes)
    return working_bytes + DRIVER_CONTEXT_BYTES[hardware.backend]


def _layer_bytes(load: ModelLoad) -> int:
    cached_layers = max(load.model.geometry.attention.total(), 1)
    return load.model.variant.weights.largest_layer_bytes + load.kv_cache_bytes // cached_layers


def _vision_bytes(load: ModelLoad) -> int:
    return VISION_WORKSPACE_BYTES if load.model.projector_bytes else 0


def _host_bytes(load: ModelLoad) -> int:
    tables_bytes = load.model.variant.weights.input_bytes
    return tables_bytes + load.host_compute_bytes + MIN_CHECKPOINTS * load.checkpoint_bytes


def _cpu_bytes(load: ModelLoad) -> int:
    # A tied output layer is copied here too, whenever the engine repacks it for the CPU.
    extra_bytes = load.model.variant.weights.tied_output_bytes + _vision_bytes(load)
    return load.total_bytes + extra_bytes + MIN_CHECKPOINTS * load.checkpoint_bytes


def _eviction(loads: Sequence[ModelLoad], hardware: Hardware) -> Shortfall | None:
    """Whichever load comes last must pass Ollama's test against what the others leave."""
    if len(loads) == 1 or loads[0].model.runner is not LLAMA_SERVER:
        return None
    taken = [
        load.gpu_bytes - load.compute_bytes + len(hardware.gpus) * _working_bytes(load, hardware)
        for load in loads
    ]
    left_bytes = hardware.usable_bytes - sum(taken)
    for load, own_bytes in zip(loads, taken, strict=True):
        wanted_bytes, free_bytes = scheduler.free_bytes_to_join(load), left_bytes + own_bytes
        if wanted_bytes > free_bytes:
            return Shortfall(
                f"Ollama would evict a resident model: by its own estimate it wants "
                f"{format_bytes(wanted_bytes)} free for {load.model.variant.tag}, "
                f"and {format_bytes(max(free_bytes, 0))} would be",
                wanted_bytes - free_bytes,
            )
    return None


def short_of(needed_bytes: int, usable_bytes: int, kind: str = "") -> Shortfall | None:
    missing_bytes = needed_bytes - usable_bytes
    if missing_bytes <= 0:
        return None
    return Shortfall(
        f"needs {format_bytes(needed_bytes)}{kind}, {format_bytes(missing_bytes)} more than "
        f"the {format_bytes(usable_bytes)} usable",
        missing_bytes,
    )
