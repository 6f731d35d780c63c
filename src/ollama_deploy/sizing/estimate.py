"""The memory of one model at one exact setting, and how that sits on a machine."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.request import Offload
from ollama_deploy.sizing.buffers import CELL_PADDING
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.offload import allowed_offload
from ollama_deploy.sizing.placement import (
    Footprint,
    Placement,
    Shortfall,
    over_load_limit,
    place_alone,
)
from ollama_deploy.sizing.speed import InRam, Speed, drafted, speed_on, token_reads

# The terms of a total: the name that reports give each, and its field.
PARTS = {
    "weights": "weights_bytes",
    "cache": "kv_cache_bytes",
    "state": "recurrent_state_bytes",
    "compute": "compute_bytes",
    "draft": "draft_bytes",
}
_LONGEST_CONTEXT = 2**24  # where the search ends for a file that gives no trained length


class Estimate(Frozen):
    """The setting is the one that the engine really uses."""

    tag: str
    quant: str
    runner: str
    context: int
    parallel: int
    batch: int
    kv_cache_type: str
    flash_attention: bool
    weights_bytes: int
    kv_cache_bytes: int = 0
    recurrent_state_bytes: int = 0
    compute_bytes: int = 0
    draft_bytes: int = 0
    draft_tokens: int = 0  # drafted at a time, or 0 if it does not draft
    total_bytes: int  # the five sizes above, before any margin
    projector_bytes: int = 0  # part of the weights
    host_weights_bytes: int = 0  # the part that stays in RAM beside a GPU
    approximate: bool = True


class Fit:
    """The attributes are keys of `estimate --json`."""

    def __init__(self, placement: Placement, hardware: Hardware, max_context: int | None) -> None:
        self.fits = placement.shortfall is None
        self.usable_bytes = hardware.usable_bytes
        self.required_bytes = placement.required_bytes  # with the driver's and the engine's margins
        self.gpu_bytes = placement.gpu_bytes  # on each card
        self.ram_bytes = placement.ram_bytes
        self.offload, self.offloaded_layers, self.offloaded_bytes, _ = placement.spill
        self.max_context = max_context  # that fits with the rest unchanged, or 0; None if unknown
        self.refusal = placement.shortfall.reason if placement.shortfall else None


def estimate_from(setting: Setting, parts: dict[str, int], **fields: Any) -> Estimate:
    """`parts` holds the terms of the total, by the names of their fields."""
    return Estimate(
        context=setting.context,
        parallel=setting.parallel,
        batch=setting.batch,
        kv_cache_type=setting.cache_type,
        flash_attention=setting.flash_attention,
        total_bytes=sum(parts.values()),
        **parts | fields,
    )


def estimate_of(load: ModelLoad) -> Estimate:
    variant = load.model.variant
    return estimate_from(
        load.setting,
        {field: getattr(load, field) for field in PARTS.values()},
        tag=variant.tag,
        quant=variant.quant,
        runner=load.model.runner.name,
        projector_bytes=load.model.projector_bytes,
        host_weights_bytes=load.model.input_bytes,
        approximate=variant.approximate,
        draft_tokens=load.model.draft_tokens,
    )


def speed_of(load: ModelLoad, placement: Placement, hardware: Hardware, depth: int = 0) -> Speed:
    """With `depth` tokens in the context. For a load that does not fit, as if it did."""
    model, setting, moved = load.model, load.setting, placement.spill
    weights, layers = model.variant.weights, model.geometry.keys.layers
    in_ram = InRam()
    if hardware.gpus and moved.kind == "experts":
        in_ram = InRam(moved.layers / weights.expert_layers, moved.layers)
    elif hardware.gpus and moved.kind == "layers":
        in_ram = InRam(1, max(weights.expert_layers - moved.layers, 0), moved.layers / layers)
    held = min(depth, setting.context)
    reads = token_reads(model.variant, model.geometry, held, setting.cache_type)
    speed = speed_on(reads, hardware, placement.gpu_bytes if hardware.gpus else (), in_ram=in_ram)
    if model.draft_tokens and any(in_ram):
        speed = speed.doubted("drafting may gain less with weights in RAM")
    return drafted(speed, reads, hardware) if model.draft_tokens else speed


def placed(
    model: SizedModel, asked: Setting, hardware: Hardware, offload: Offload = "none"
) -> Placement:
    """Of the model by itself."""
    load = model.load(asked)
    allowed = allowed_offload(model, offload, hardware)
    placement = place_alone(Footprint(load, hardware, allowed), hardware)
    if obstacle := model.obstacle(asked):
        return placement._replace(shortfall=Shortfall(obstacle))
    over_limit = over_load_limit(load.total_bytes, hardware.load_limit, frugal=True)
    return placement._replace(shortfall=over_limit or placement.shortfall)


def fit(model: SizedModel, asked: Setting, hardware: Hardware, offload: Offload = "none") -> Fit:
    """The longest context counts on RAM only if the one that is asked for does."""
    if not placed(model, asked, hardware, offload).spill.size_bytes:
        offload = "none"
    place_at = partial(placed, model, hardware=hardware, offload=offload)
    return fit_by(place_at, asked, hardware, model.geometry)


def fit_by(
    place_at: Callable[[Setting], Placement], asked: Setting, hardware: Hardware, geometry: Geometry
) -> Fit:
    trained = geometry.trained_context or _LONGEST_CONTEXT

    def is_too_long(context: int) -> bool:
        return place_at(asked._replace(context=min(context, trained))).shortfall is not None

    contexts = range(CELL_PADDING, trained + CELL_PADDING, CELL_PADDING)
    longest = trained
    if is_too_long(trained):
        longest = bisect_left(contexts, True, key=is_too_long) * CELL_PADDING
    return Fit(place_at(asked), hardware, longest)
