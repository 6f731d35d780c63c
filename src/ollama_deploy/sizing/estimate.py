"""The memory of one model at one exact setting, and how that sits on a machine."""

from bisect import bisect_left
from collections.abc import Callable

from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.cache import CELL_PADDING
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import ModelLoad, SizedModel
from ollama_deploy.sizing.placement import Placement, Shortfall, over_load_limit, place
from ollama_deploy.sizing.runners import Setting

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
    kv_cache_bytes: int
    recurrent_state_bytes: int
    compute_bytes: int
    draft_bytes: int
    total_bytes: int  # the five above, before any margin
    projector_bytes: int  # part of the weights
    host_weights_bytes: int  # the part that stays in RAM beside a GPU
    approximate: bool


class Fit(Frozen):
    fits: bool
    usable_bytes: int
    required_bytes: int  # the total, with the driver's and the engine's margins
    gpu_bytes: tuple[int, ...]  # on each card
    max_context: int | None  # the longest that fits with the rest unchanged, or 0; None if unknown
    refusal: str | None


def estimate(variant: Variant, setting: Setting, engine: Engine | None = None) -> Estimate:
    return estimate_of(SizedModel(variant, engine or Engine()).load(setting))


def estimate_of(load: ModelLoad) -> Estimate:
    variant = load.model.variant
    return Estimate(
        tag=variant.tag,
        quant=variant.quant,
        runner=load.model.runner.name,
        context=load.setting.context,
        parallel=load.setting.parallel,
        batch=load.setting.batch,
        kv_cache_type=load.setting.cache_type,
        flash_attention=load.setting.flash_attention,
        weights_bytes=load.weights_bytes,
        kv_cache_bytes=load.kv_cache_bytes,
        recurrent_state_bytes=load.recurrent_state_bytes,
        compute_bytes=load.compute_bytes,
        draft_bytes=load.draft_bytes,
        total_bytes=load.total_bytes,
        projector_bytes=load.model.projector_bytes,
        host_weights_bytes=variant.weights.input_bytes,
        approximate=variant.approximate,
    )


def fit(model: SizedModel, setting: Setting, hardware: Hardware) -> Fit:
    placement = _place_alone(model, setting, hardware)
    return Fit(
        fits=placement.shortfall is None,
        usable_bytes=hardware.usable_bytes,
        required_bytes=placement.required_bytes,
        gpu_bytes=placement.gpu_bytes,
        max_context=max_context(model, setting, hardware),
        refusal=placement.shortfall.reason if placement.shortfall else None,
    )


def max_context(model: SizedModel, setting: Setting, hardware: Hardware) -> int:
    """The longest context, up to the trained length, at which the model fits by itself."""

    def fits(context: int) -> bool:
        return _place_alone(model, setting._replace(context=context), hardware).shortfall is None

    return longest_context(fits, model.geometry.trained_context)


def longest_context(fits: Callable[[int], bool], trained_context: int | None) -> int:
    trained = trained_context or _LONGEST_CONTEXT

    def context(step: int) -> int:
        return min(step * CELL_PADDING, trained)

    steps = range(1, -(-trained // CELL_PADDING) + 1)
    return context(bisect_left(steps, True, key=lambda step: not fits(context(step))))


def _place_alone(model: SizedModel, setting: Setting, hardware: Hardware) -> Placement:
    load = model.load(setting)
    placement = place([load], hardware, spread=False)
    if placement.shortfall and len(hardware.gpus) > 1:
        placement = place([load], hardware, spread=True)
    if obstacle := model.obstacle(setting):
        return placement._replace(shortfall=Shortfall(obstacle))
    over_limit = over_load_limit(load.total_bytes, hardware.load_limit, frugal=True)
    return placement._replace(shortfall=over_limit or placement.shortfall)
