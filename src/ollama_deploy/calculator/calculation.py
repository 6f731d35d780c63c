"""Memory, fit and speed of one subject at one setting, under any engine that loads it whole."""

from collections.abc import Iterator
from typing import NamedTuple

from ollama_deploy.calculator.engines import EngineRules
from ollama_deploy.calculator.serving import Asked, Served, estimate_from_parts
from ollama_deploy.calculator.subject import Bare, Subject
from ollama_deploy.models.description import Variant
from ollama_deploy.models.quants import known_quant
from ollama_deploy.sizing import notes
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.estimate import Estimate, Fit, estimate_of, fit, longest_context
from ollama_deploy.sizing.hardware import Bus, Hardware
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.placement import DRIVER_CONTEXT_BYTES, over_load_limit, short_of
from ollama_deploy.sizing.reads import Reads, cache_read_bytes, generates, load_reads, weight_reads
from ollama_deploy.sizing.request import parse_cache_type
from ollama_deploy.sizing.runners import LLAMA_SERVER, Setting
from ollama_deploy.sizing.speed import Speed, speed_on, speed_over
from ollama_deploy.units import MIB, format_bytes


class EngineSetup(NamedTuple):
    engine: EngineRules
    ollama_version: str
    hardware: Hardware | None = None  # as the engine is offered it
    bus: Bus | None = None  # for a speed with no machine


class Calculation(NamedTuple):
    engine: EngineRules
    estimate: Estimate
    on: tuple[Hardware, Fit] | None
    speed: Speed
    notes: tuple[str, ...]
    has_shape: bool


class _Sized(NamedTuple):
    estimate: Estimate
    fit: Fit | None
    reads: Reads | None  # None for a model that generates no text
    notes: list[str]


def calculate(subject: Subject, asked: Asked, target: EngineSetup) -> Calculation:
    model, hardware = subject.model, target.hardware
    if isinstance(model, Bare):
        sized = _bare(model, asked, target)
    elif target.engine.is_llama_cpp:
        sized = _under_llama_cpp(model, asked, target)
    else:
        sized = _under_another_engine(model, asked, target)
    return Calculation(
        engine=target.engine,
        estimate=sized.estimate,
        on=(hardware, sized.fit) if hardware and sized.fit else None,
        speed=_speed(sized, target),
        notes=(*subject.notes, *sized.notes, *_target_notes(sized, target)),
        has_shape=not isinstance(model, Bare),
    )


def _bare(model: Bare, asked: Asked, target: EngineSetup) -> _Sized:
    estimate = estimate_from_parts(
        model.tag, model.quant, target.engine, asked, weights_bytes=model.weights_bytes
    )
    reads = Reads(model.weights_bytes * model.active_share, sparse=model.active_share < 1)
    on = _fit_evenly(estimate, target.engine, target.hardware) if target.hardware else None
    unused = ["--depth has no effect without a MODEL's cache."] if asked.depth else []
    return _Sized(estimate, on, reads, unused)


def _under_llama_cpp(variant: Variant, asked: Asked, target: EngineSetup) -> _Sized:
    engine = Engine(
        "ollama" if target.engine.name == "ollama" else "llama.cpp", target.ollama_version
    )
    model, cache_type = SizedModel(variant, engine), parse_cache_type(asked.cache_type)
    setting = Setting(asked.context, asked.parallel, cache_type, asked.batch, asked.flash_attention)
    load = model.load(setting)
    return _Sized(
        estimate_of(load),
        fit(model, setting, target.hardware) if target.hardware else None,
        load_reads(load, asked.depth) if generates(variant, model.geometry) else None,
        list(notes.estimate_notes(model, setting, target.hardware)),
    )


def _under_another_engine(variant: Variant, asked: Asked, target: EngineSetup) -> _Sized:
    engine, hardware = target.engine, target.hardware
    served = Served(variant, engine, gpus=max(len(hardware.gpus), 1) if hardware else 1)
    estimate, geometry, on = served.estimate(asked), served.geometry, None
    if hardware:

        def fits(context: int) -> bool:
            longer = served.estimate(asked._replace(context=context))
            return _fit_evenly(longer, engine, hardware).fits

        longest = longest_context(fits, geometry.trained_context)
        on = _fit_evenly(estimate, engine, hardware, longest)
    cache_bytes = cache_read_bytes(geometry, asked.depth) * engine.cache_bits[asked.cache_type] / 16
    reads = weight_reads(variant)._replace(cache_bytes=cache_bytes)
    remarks = [
        *notes.trained_length_notes(geometry, asked.context),
        *notes.architecture_notes(variant.tag, geometry),
    ]
    if served.has_windows and not served.trims_windows:
        remarks.append(f"Under {engine.title}, windowed layers are sized for the whole context.")
    return _Sized(estimate, on, reads if generates(variant, geometry) else None, remarks)


def _fit_evenly(
    estimate: Estimate, engine: EngineRules, hardware: Hardware, max_context: int | None = None
) -> Fit:
    """Weights and cache are shared out; each GPU has its own overhead and compute buffer."""
    gpus = len(hardware.gpus)
    required_bytes = estimate.total_bytes + max(gpus - 1, 0) * estimate.compute_bytes
    required_bytes += max(gpus, 1) * _overhead_bytes(engine, hardware)
    shortfall = over_load_limit(estimate.total_bytes, hardware.load_limit, frugal=True)
    shortfall = shortfall or short_of(required_bytes, hardware.usable_bytes)
    return Fit(
        fits=shortfall is None,
        usable_bytes=hardware.usable_bytes,
        required_bytes=required_bytes,
        gpu_bytes=tuple(required_bytes // gpus for _ in hardware.gpus),
        max_context=max_context,
        refusal=shortfall.reason if shortfall else None,
    )


def _overhead_bytes(engine: EngineRules, hardware: Hardware) -> int:
    if hardware.overhead_bytes is not None:
        return hardware.overhead_bytes
    if engine.is_llama_cpp and hardware.gpus:
        return LLAMA_SERVER.gpu_margin_bytes + DRIVER_CONTEXT_BYTES[hardware.backend]
    return engine.overhead_mib * MIB


def _speed(sized: _Sized, target: EngineSetup) -> Speed:
    unmeasured = [] if target.engine.is_llama_cpp else [target.engine.title]
    if sized.reads and target.hardware and sized.fit:
        return speed_on(sized.reads, target.hardware, sized.fit.gpu_bytes, unmeasured)
    if sized.reads and target.bus:
        return speed_over(sized.reads, target.bus, [*unmeasured, "an unnamed platform"])
    return Speed()


def _target_notes(sized: _Sized, target: EngineSetup) -> Iterator[str]:
    engine, hardware, quant = target.engine, target.hardware, sized.estimate.quant
    yield from engine.notes
    if engine.gguf_note and known_quant(quant) and "Q" in quant:
        yield engine.gguf_note
    if hardware and hardware.overhead_bytes is None and engine.overhead_mib:
        yield (
            f"{engine.title} does not document its overhead, so "
            f"{format_bytes(engine.overhead_mib * MIB)} is assumed on each device. "
            "--overhead changes that."
        )
    if hardware and sized.reads and not hardware.buses:
        yield "The memory bandwidth of this machine is not known. Add --bandwidth for a speed."
