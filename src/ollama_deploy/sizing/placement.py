"""Where loads that share the machine would go, and whether they fit there.

Ollama's own estimates are here too. They allocate nothing, but they decide placement and eviction.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ollama_deploy.sizing.buffers import (
    FLOAT_BYTES,
    backend_compute_bytes,
    host_compute_bytes,
    split_compute_bytes,
)
from ollama_deploy.sizing.engines import LLAMA_RUNNER, LLAMA_SERVER
from ollama_deploy.sizing.hardware import Hardware, LoadLimit
from ollama_deploy.sizing.loads import ModelLoad
from ollama_deploy.sizing.offload import NO_SPILL, OffloadKind, Spill, spill
from ollama_deploy.units import GIB, MIB, format_bytes

# Ollama's own allowance for encoding an image. On a GPU it doubles as the margin.
VISION_WORKSPACE_BYTES = GIB
# With none, a windowed or recurrent model rereads the whole conversation at every turn.
MIN_CHECKPOINTS = 2
_HEADROOM_PERCENT = 80
_BATCH_SURCHARGES = ((2048, 2 * GIB), (1024, 768 * MIB))
_ON_GPU_BESIDE = {
    "none": "",
    "experts": " on the GPU even with all its experts in RAM",
    "layers": " on the GPU even with nearly all its layers in RAM",
}
_NO_SHARING = "and a model that shares the GPU cannot keep weights in RAM"
# The llama runner has a formula for the graph of each of these, led by the attention scores.
_GRAPHS_BY_SCORES = re.compile("chatglm|command-r|gemma2?|llama|phi2|qwen2|stablelm")


class Shortfall(NamedTuple):
    reason: str
    missing_bytes: int = 0


class Placement(NamedTuple):
    required_bytes: int  # of the usable memory, margins included
    gpu_bytes: tuple[int, ...]  # what each card holds
    ram_bytes: int  # with the fewest checkpoints, and no prompt cache
    shortfall: Shortfall | None
    spill: Spill = NO_SPILL  # of its one load on the GPUs


class Footprint:
    """What one load takes on one machine, by where it goes."""

    def __init__(
        self,
        load: ModelLoad,
        hardware: Hardware,
        offload: OffloadKind = "none",
        spared_bytes: int = 0,
    ) -> None:
        """`hardware` has no GPUs if the load is kept off them. `spared_bytes` are of compute."""
        self.load, self.offload, self.on_gpu = load, offload, bool(hardware.gpus)
        model, weights = load.model, load.model.variant.weights
        vision_bytes = VISION_WORKSPACE_BYTES if model.projector_bytes else 0
        self.margin_bytes = max(model.runner.gpu_margin_bytes, vision_bytes)
        cached_layers = max(model.geometry.attention.total(), 1)
        layer_cache_bytes = load.kv_cache_bytes // cached_layers
        self.layer_bytes = weights.largest_layer_bytes + layer_cache_bytes
        # Layers are not cut, so a boundary between cards may strand the room of nearly one. The
        # output layer is placed first, and strands none.
        block_bytes = weights.largest_block_bytes or weights.largest_layer_bytes
        self.stranded_bytes = block_bytes + layer_cache_bytes

        working_bytes = load.compute_bytes - load.output_bytes - spared_bytes
        working_bytes += backend_compute_bytes(load.cache, hardware.backend)
        if model.runner is LLAMA_RUNNER and hardware.gpus:
            set_aside_bytes = _llama_runner_graph_bytes(load) + self.layer_bytes
            working_bytes = max(working_bytes, set_aside_bytes)
        working_bytes += hardware.driver_context_bytes
        # Each card in use holds this. Ollama keeps room for the projector on all, not only on one.
        self.card_bytes = working_bytes + model.projector_bytes
        # A tied output layer is copied: to the GPU, or when the engine repacks it for the CPU.
        copied_bytes = load.total_bytes + weights.tied_output_bytes
        held_bytes = copied_bytes - model.input_bytes - load.compute_bytes
        self.divisible_bytes = held_bytes - model.projector_bytes  # among the cards
        split = len(hardware.gpus) > 1
        self.split_bytes = sum(map(split_compute_bytes, load.contexts)) if split else 0
        working_bytes += self.split_bytes  # more on each card, once there are several
        self.spread_bytes = held_bytes + len(hardware.gpus) * working_bytes  # over every card

        self.ram_bytes = MIN_CHECKPOINTS * load.checkpoint_bytes
        if hardware.gpus:
            self.ram_bytes += model.input_bytes
            self.ram_bytes += sum(host_compute_bytes(each, split=split) for each in load.contexts)
        else:
            self.ram_bytes += copied_bytes + vision_bytes - spared_bytes

    @cached_property
    def free_bytes_to_join(self) -> int:
        """From 0.30: with less than this still free, loading the model evicts another."""
        load = self.load
        surcharges = (size for batch, size in _BATCH_SURCHARGES if load.setting.batch >= batch)
        return _free_bytes_wanted(load, 0 if load.model.variant.embedding else next(surcharges, 0))


def place(group: Sequence[Footprint], hardware: Hardware, spread: bool) -> Placement:
    """Put the loads on the GPUs, but for those that run on the CPU and what one may offload."""
    ram_bytes = sum(each.ram_bytes for each in group)
    if not (on_gpu := [each for each in group if each.on_gpu]):
        ram_bytes += 0 if hardware.gpus else hardware.overhead_bytes or 0
        shortfall = short_of(ram_bytes, hardware.usable_ram_bytes, " of RAM" * bool(hardware.gpus))
        return Placement(ram_bytes, (), ram_bytes, shortfall)

    free = hardware.usable_gpu_bytes
    cards, card_bytes = _cards_in_use(on_gpu, hardware, spread)
    usable_bytes = sum(free[card] for card in cards)
    divisible_bytes = sum(each.divisible_bytes for each in on_gpu)
    stranded_bytes = (len(cards) - 1) * sum(each.stranded_bytes for each in on_gpu)
    missing_bytes = divisible_bytes + len(cards) * card_bytes + stranded_bytes - usable_bytes
    moved, may_offload = NO_SPILL, any(each.offload != "none" for each in on_gpu)
    # A load that offloads fills the cards, so it cannot share them.
    if missing_bytes > 0 and len(on_gpu) == 1:
        moved = spill(on_gpu[0].load, on_gpu[0].offload, missing_bytes, divisible_bytes, len(cards))
    divisible_bytes -= moved.size_bytes
    card_bytes += moved.working_bytes
    required_bytes = divisible_bytes + len(cards) * card_bytes + stranded_bytes

    # The engine shares out layers in proportion to each card's room.
    room = {card: max(free[card] - card_bytes, 1) for card in cards}
    gpu_bytes = tuple(
        card_bytes + divisible_bytes * room[card] // sum(room.values()) if card in room else 0
        for card in range(len(free))
    )
    ram_bytes += sum(gpu_bytes) if hardware.unified else moved.size_bytes
    if moved.kind == "layers":  # the CPU works on them in a buffer of its own
        ram_bytes += on_gpu[0].load.compute_bytes
    shortfall = (
        short_of(required_bytes, usable_bytes, _ON_GPU_BESIDE[moved.kind])
        or _eviction(on_gpu, hardware)
        or short_of(ram_bytes, hardware.usable_ram_bytes, " of RAM")
    )
    if shortfall and missing_bytes > 0 and len(on_gpu) > 1 and may_offload:
        shortfall = shortfall._replace(reason=f"{shortfall.reason}, {_NO_SHARING}")
    return Placement(required_bytes, gpu_bytes, ram_bytes, shortfall, moved)


def _cards_in_use(
    group: Sequence[Footprint], hardware: Hardware, spread: bool
) -> tuple[list[int], int]:
    """The cards that get layers, and what each of them holds besides.

    Several loads on several cards are always spread: otherwise each card's share would depend on
    the order in which requests arrive.
    """
    margin_bytes = max(each.margin_bytes for each in group)
    if hardware.overhead_bytes is not None:
        margin_bytes = hardware.overhead_bytes - len(group) * hardware.driver_context_bytes
    alone_bytes = margin_bytes + sum(each.card_bytes for each in group)
    shared_bytes = alone_bytes + sum(each.split_bytes for each in group)

    free, layer_bytes = hardware.usable_gpu_bytes, sum(each.layer_bytes for each in group)
    # A card with no room beyond its fixed costs gets no layers.
    cards = [card for card, size in enumerate(free) if size > shared_bytes + layer_bytes]
    may_stay = len(group) == 1 and not spread
    if len(cards) < 2 or (may_stay and _one_card_bytes(group[0], margin_bytes) <= max(free)):
        return [free.index(max(free))], alone_bytes
    return cards, shared_bytes


def place_alone(footprint: Footprint, hardware: Hardware) -> Placement:
    """As Ollama would by itself if that keeps it on the GPUs, and otherwise over all of them."""
    placement = place([footprint], hardware, spread=False)
    if len(hardware.gpus) > 1 and (placement.shortfall or placement.spill.size_bytes):
        return place([footprint], hardware, spread=True)
    return placement


def over_load_limit(total_bytes: int, limit: LoadLimit | None, *, frugal: bool) -> Shortfall | None:
    """A load is frugal if its quant, slots, cache type and batch are the least that is allowed."""
    if limit is None:
        return None
    size = format_bytes(total_bytes)
    if total_bytes > limit.max_bytes:
        return Shortfall(
            f"it takes {size}, over the limit of {format_bytes(limit.max_bytes)} for one model, "
            f"which is there because {limit.reason}",
            total_bytes - limit.max_bytes,
        )
    if total_bytes > limit.proven_bytes and not frugal:
        return Shortfall(
            f"it takes {size}. No more than {format_bytes(limit.proven_bytes)} is known to work, "
            f"and {limit.reason}, so a plan takes that risk only to gain a longer context",
            total_bytes - limit.proven_bytes,
        )
    return None


def _one_card_bytes(alone: Footprint, margin_bytes: int) -> int:
    """With this much free on one card, the engine uses no other."""
    model = alone.load.model
    if model.runner is LLAMA_SERVER and model.engine.is_ollama:
        return _free_bytes_wanted(alone.load)
    return margin_bytes + alone.card_bytes + alone.divisible_bytes


def _eviction(group: Sequence[Footprint], hardware: Hardware) -> Shortfall | None:
    """Whichever load comes last must pass Ollama's test against what the others leave."""
    if len(group) == 1 or group[0].load.model.runner is not LLAMA_SERVER:
        return None
    left_bytes = hardware.usable_bytes - sum(each.spread_bytes for each in group)
    for last in group:
        others_bytes = sum(each.ram_bytes for each in group) - last.ram_bytes
        free_bytes = hardware.free_to_scheduler(left_bytes + last.spread_bytes, others_bytes)
        wanted_bytes = last.free_bytes_to_join
        if wanted_bytes > free_bytes:
            return Shortfall(
                f"Ollama would unload a resident model to make room for "
                f"{last.load.model.variant.tag}: by its own estimate it needs "
                f"{format_bytes(wanted_bytes)} free, and the other resident models leave "
                f"{format_bytes(max(free_bytes, 0))}",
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


def _free_bytes_wanted(load: ModelLoad, surcharge_bytes: int = 0) -> int:
    """From 0.30: with this much free on a card, the model is locked to it, fitting or not.

    Ollama counts the file, and an f16 cache in every layer whatever the model really keeps.
    """
    geometry, tokens = load.model.geometry, load.setting.context * load.setting.parallel
    kv_heads = max(min(geometry.keys.per_layer("attention.head_count_kv", default=1)), 1)
    cache_bytes = 4 * geometry.keys.layers * kv_heads * geometry.even_head_length * tokens
    size_bytes = load.model.variant.file_bytes + cache_bytes + surcharge_bytes
    return -(-size_bytes * 100 // _HEADROOM_PERCENT)


def _llama_runner_graph_bytes(load: ModelLoad) -> int:
    """Before 0.30: what the llama runner sets aside on a GPU, as if it had no flash attention."""
    geometry, setting = load.model.geometry, load.setting
    kv_heads = max((shape.kv_heads for shape in geometry.attention), default=1)
    if not _GRAPHS_BY_SCORES.fullmatch(geometry.architecture):
        return geometry.heads // kv_heads * load.kv_cache_bytes // 6
    width, tokens = geometry.embedding_length, setting.context * setting.parallel
    scores = FLOAT_BYTES * setting.batch * (4 * width + tokens * (1 + geometry.heads))
    keys = FLOAT_BYTES * tokens * kv_heads * geometry.even_head_length
    logits = FLOAT_BYTES * setting.batch * (2 * width + geometry.vocab_size)
    output_layer = width * geometry.vocab_size * 105 // 128  # as Q6_K
    return max(scores + keys, logits + output_layer)
