"""Memory, fit and speed of one subject at one setting, under any engine that loads it whole."""

from collections.abc import Iterator
from typing import NamedTuple

from ollama_deploy.calculator.engines import EngineRules
from ollama_deploy.calculator.serving import Served, fit_evenly
from ollama_deploy.calculator.subject import Bare, Subject
from ollama_deploy.models.quants import known_quant
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.estimate import Estimate, Fit, estimate_from, estimate_of, fit
from ollama_deploy.sizing.hardware import Bus, Hardware
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.notes import estimate_notes
from ollama_deploy.sizing.speed import Reads, Speed, speed_on, speed_over, token_reads
from ollama_deploy.units import MIB, format_bytes


class EngineSetup(NamedTuple):
    engine: EngineRules
    ollama_version: str
    hardware: Hardware | None  # as the engine is offered it
    bus: Bus | None  # for a speed with no machine


class Calculation(NamedTuple):
    engine: EngineRules
    estimate: Estimate
    on: tuple[Hardware, Fit] | None
    speed: Speed
    notes: list[str]
    has_shape: bool


def calculate(subject: Subject, asked: Setting, setup: EngineSetup, depth: int) -> Calculation:
    """The speed is for a context that already holds `depth` tokens."""
    model, engine, hardware = subject.model, setup.engine, setup.hardware
    reads: Reads | None
    if isinstance(model, Bare):
        parts = {"weights_bytes": model.weights_bytes}
        estimate = estimate_from(asked, parts, tag=model.tag, quant=model.quant, runner=engine.name)
        on = (hardware, fit_evenly(estimate, engine, hardware)) if hardware else None
        reads = Reads(model.weights_bytes * model.active_share, sparse=model.active_share < 1)
        notes = ["--depth has no effect without a MODEL."] if depth else []
    elif engine.is_llama_cpp:
        sized = SizedModel(model, Engine(engine.name, setup.ollama_version))
        estimate = estimate_of(sized.load(asked))
        on = (hardware, fit(sized, asked, hardware)) if hardware else None
        held = min(depth, estimate.context)
        reads = token_reads(model, sized.geometry, held, estimate.kv_cache_type)
        notes = list(estimate_notes(sized, asked, hardware))
    else:
        served = Served(model, engine, gpus=max(len(hardware.gpus), 1) if hardware else 1)
        estimate = served.estimate(asked)
        on = (hardware, served.fit(asked, hardware)) if hardware else None
        scale = engine.cache_bits[asked.cache_type] / 16
        reads = token_reads(model, served.geometry, depth, "f16")
        reads = reads and reads._replace(cache_bytes=reads.cache_bytes * scale)
        notes = list(served.notes(asked))

    speed, unmeasured = Speed(), [] if engine.is_llama_cpp else [engine.title]
    if on:
        speed = speed_on(reads, on[0], on[1].gpu_bytes, unmeasured)
    elif reads and setup.bus:
        speed = speed_over(reads, setup.bus, [*unmeasured, "an unnamed platform"])
    notes = [*subject.notes, *notes, *_setup_notes(setup, estimate.quant, reads)]
    return Calculation(engine, estimate, on, speed, notes, has_shape=not isinstance(model, Bare))


def _setup_notes(setup: EngineSetup, quant: str, reads: Reads | None) -> Iterator[str]:
    engine, hardware = setup.engine, setup.hardware
    yield from engine.notes
    if engine.gguf_note and known_quant(quant) and "Q" in quant:
        yield engine.gguf_note
    if hardware and hardware.overhead_bytes is None and engine.overhead_mib:
        yield (
            f"{engine.title} does not document its overhead, so "
            f"{format_bytes(engine.overhead_mib * MIB)} is assumed on each device. "
            "--overhead changes that."
        )
    if hardware and reads and not hardware.buses:
        yield "The memory bandwidth of this machine is not known. Add --bandwidth for a speed."
