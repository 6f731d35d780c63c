"""Memory, fit and speed of one subject at one setting, under any engine that loads it whole."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import Literal, NamedTuple

from ollama_deploy.calculator.engines import EngineRules
from ollama_deploy.calculator.subject import Bare, Subject
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Variant
from ollama_deploy.models.quants import known_quant
from ollama_deploy.models.request import Offload
from ollama_deploy.sizing.buffers import KvCache, compute_bytes, recurrent_state_bytes
from ollama_deploy.sizing.candidates import usual_draft_tokens
from ollama_deploy.sizing.engines import LLAMA_SERVER, Engine, Setting
from ollama_deploy.sizing.estimate import (
    Estimate,
    Fit,
    estimate_from,
    estimate_of,
    fit,
    fit_by,
    placed,
    speed_of,
)
from ollama_deploy.sizing.geometry import Attention
from ollama_deploy.sizing.hardware import Bus, Hardware
from ollama_deploy.sizing.loads import SizedModel, variant_geometry
from ollama_deploy.sizing.notes import architecture_notes, estimate_notes, trained_length_notes
from ollama_deploy.sizing.placement import Placement, over_load_limit, short_of
from ollama_deploy.sizing.presets import installed_ram_for
from ollama_deploy.sizing.speed import (
    Reads,
    Speed,
    drafted,
    speed_on,
    speed_over,
    token_reads,
)
from ollama_deploy.units import GIB, MIB, format_bytes

_WHOLE_LAYERS = LLAMA_SERVER._replace(trims_windows=False, trims_chunks=False)
_USUAL_DRAFT_TOKENS = 3  # with no machine to choose by


class EngineSetup(NamedTuple):
    engine: EngineRules
    ollama_version: str
    hardware: Hardware | None  # as the engine is offered it
    bus: Bus | None  # for a speed with no machine


class RunOptions(NamedTuple):
    """Choices that only llama.cpp's engines have, and only for a model of known shape."""

    offload: Offload = "auto"
    draft: int | Literal["auto"] | None = None  # None leaves it as the tag has it


_AS_IT_COMES = RunOptions()


class Calculation:
    """The speed is for a context that already holds `depth` tokens."""

    def __init__(
        self,
        subject: Subject,
        asked: Setting,
        setup: EngineSetup,
        depth: int,
        running: RunOptions = _AS_IT_COMES,
    ) -> None:
        model, engine, hardware = subject.model, setup.engine, setup.hardware
        self.engine, self.hardware, self.has_shape = engine, hardware, not isinstance(model, Bare)
        if not (self.has_shape and engine.is_llama_cpp):
            _check_unused(running, engine)
        self.fit: Fit | None = None
        speed: Speed | None = None
        reads: Reads | None
        if isinstance(model, Bare):
            labels = {"tag": model.tag, "quant": model.quant, "runner": engine.name}
            estimate = estimate_from(asked, {"weights_bytes": model.weights_bytes}, **labels)
            if hardware:
                self.fit = Fit(_place_evenly(estimate, engine, hardware), hardware, None)
            reads = Reads(model.weights_bytes * model.active_share, sparse=model.active_share < 1)
            notes = ["--depth has no effect without a MODEL."] if depth else []
            if self.fit and not self.fit.fits and reads.sparse and engine.is_llama_cpp:
                notes.append("Experts may stay in RAM beside a card, but only a MODEL sizes them.")
        elif engine.is_llama_cpp:
            sized = _drafting(model, setup, running.draft)
            load = sized.load(asked)
            estimate = estimate_of(load)
            if hardware:
                self.fit = fit(sized, asked, hardware, running.offload)
                placement = placed(sized, asked, hardware, running.offload)
                speed = speed_of(load, placement, hardware, depth)
            held = min(depth, estimate.context)
            reads = token_reads(model, sized.geometry, held, estimate.kv_cache_type)
            notes = list(estimate_notes(sized, asked, hardware))
            if hardware and hardware.ram_assumed:
                notes += _ram_notes(sized, asked, hardware, running.offload)
        else:
            served = Served(model, engine, gpus=max(len(hardware.gpus), 1) if hardware else 1)
            estimate = served.estimate(asked)
            self.fit = served.fit(asked, hardware) if hardware else None
            scale = engine.cache_bits[asked.cache_type] / 16
            reads = token_reads(model, served.geometry, depth, "f16")
            reads = reads and reads._replace(cache_bytes=reads.cache_bytes * scale)
            notes = list(served.notes(asked))

        self.estimate = estimate
        self.speed = speed or self._whole_speed(reads, setup.bus)
        self.notes = [*subject.notes, *notes, *_setup_notes(setup, estimate.quant, reads)]

    def _whole_speed(self, reads: Reads | None, bus: Bus | None) -> Speed:
        """Of a model with nothing offloaded."""
        speed, unmeasured = Speed(), [] if self.engine.is_llama_cpp else [self.engine.title]
        if self.hardware and self.fit:
            speed = speed_on(reads, self.hardware, self.fit.gpu_bytes, unmeasured)
        elif reads and bus:
            speed = speed_over(reads, bus, [*unmeasured, "an unnamed platform"])
        return drafted(speed, reads) if self.estimate.draft_tokens else speed


def _check_unused(running: RunOptions, engine: EngineRules) -> None:
    if running.offload == "layers" or running.draft not in (None, "auto", 0):
        flag = "--offload layers" if running.offload == "layers" else "--draft"
        if engine.is_llama_cpp:
            raise BadInputError(f"{flag} needs the layers of a model. Name a MODEL, or drop it.")
        raise BadInputError(f"{flag} is for Ollama and llama.cpp, not {engine.title}. Drop it.")


def _drafting(
    variant: Variant, setup: EngineSetup, draft: int | Literal["auto"] | None
) -> SizedModel:
    engine = Engine(setup.engine.name, setup.ollama_version)
    as_tagged = SizedModel(variant, engine)
    if draft == "auto":
        best = setup.hardware and usual_draft_tokens(as_tagged, setup.hardware)
        draft = best or as_tagged.draft_tokens or _USUAL_DRAFT_TOKENS
    elif draft and not as_tagged.can_draft:
        raise BadInputError(
            f"{variant.tag} cannot draft {draft} tokens: that takes a multi-token head, which "
            "tags named -mtp- have, and Ollama 0.30 or later. Drop --draft, or change those."
        )
    return as_tagged if draft is None else SizedModel(variant, engine, draft)


def _ram_notes(
    model: SizedModel, asked: Setting, hardware: Hardware, offload: Offload
) -> Iterator[str]:
    """How much RAM would do, for a card of which nobody has said."""
    placement = placed(model, asked, hardware.with_ample_ram(), offload)
    if placement.spill.size_bytes and not placement.shortfall:
        gib = installed_ram_for(placement.ram_bytes) // GIB
        yield f"It would fit with some {placement.spill.kind} in RAM, given --ram {gib}GiB."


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


class Served:
    """What an engine other than llama.cpp allocates for a model: the same cache, by other rules."""

    def __init__(self, variant: Variant, engine: EngineRules, gpus: int) -> None:
        self.variant, self.engine = variant, engine
        self.geometry = geometry = variant_geometry(variant)
        # Heads that do not divide evenly leave the engine to split the layers instead.
        shards = gpus if engine.splits_heads and geometry.heads % gpus == 0 else 1
        self._full, self._windowed = Counter[Attention](), Counter[Attention]()
        for shape, count in geometry.attention.items():
            # Every GPU needs a KV head, so where there are fewer heads than GPUs they are copied.
            layers = self._windowed if shape.windowed else self._full
            layers[shape._replace(kv_heads=max(shape.kv_heads, shards))] += count
        self._trims_windows = bool(self._windowed and {"*", geometry.name} & set(engine.windowed))

    def estimate(self, asked: Setting) -> Estimate:
        variant, engine, geometry = self.variant, self.engine, self.geometry
        in_f16 = Setting(asked.context, asked.parallel, batch=asked.batch)
        parts = {
            "weights_bytes": variant.weights.total_bytes + variant.projector_bytes,
            "kv_cache_bytes": self._cache_bytes(in_f16, engine.cache_bits[asked.cache_type] / 16),
            "recurrent_state_bytes": recurrent_state_bytes(geometry, asked.parallel),
        }
        if not engine.reserve_holds_compute:
            parts["compute_bytes"] = compute_bytes(KvCache(geometry, in_f16))
        return estimate_from(asked, parts, tag=variant.tag, quant=variant.quant, runner=engine.name)

    def fit(self, asked: Setting, hardware: Hardware) -> Fit:
        def place_at(setting: Setting) -> Placement:
            return _place_evenly(self.estimate(setting), self.engine, hardware)

        return fit_by(place_at, asked, hardware, self.geometry)

    def notes(self, asked: Setting) -> Iterator[str]:
        yield from trained_length_notes(self.geometry, asked.context)
        yield from architecture_notes(self.variant.tag, self.geometry)
        # Mistral and Phi-3 name a window, which the geometry leaves out as llama.cpp does.
        named = self.geometry.keys.number("attention.sliding_window")
        has_windows = self._windowed or 0 < named < (self.geometry.trained_context or inf)
        if has_windows and not self._trims_windows:
            yield f"Under {self.engine.title}, windowed layers are sized for the whole context."

    def _cache_bytes(self, setting: Setting, scale: float) -> int:
        engine, whole = self.engine, KvCache(self.geometry, setting, _WHOLE_LAYERS)
        full_bytes, windowed_bytes = whole.size_bytes(self._full), whole.size_bytes(self._windowed)
        if not self._trims_windows:
            return round((full_bytes + windowed_bytes) * scale)
        if scale < 1 and not engine.quantizes_windows:
            raise BadInputError(
                f"{engine.title} cannot quantize the cache of a model with sliding windows, which "
                f"{self.variant.tag} has. Use --kv-cache-type f16."
            )
        if engine.window_share:
            return round((full_bytes + windowed_bytes * engine.window_share) * scale)
        beyond_window = engine.window_batches * setting.batch + engine.window_extra_tokens
        trimmed = KvCache(self.geometry, setting._replace(batch=beyond_window))
        windowed_bytes = trimmed.size_bytes(self._windowed)
        return round(full_bytes * scale + windowed_bytes * (engine.windows_stay_f16 or scale))


def _place_evenly(estimate: Estimate, engine: EngineRules, hardware: Hardware) -> Placement:
    """Weights and cache are shared out; each GPU has its own overhead and compute buffer."""
    gpus, overhead_bytes = max(len(hardware.gpus), 1), engine.overhead_mib * MIB
    if hardware.overhead_bytes is not None:
        overhead_bytes = hardware.overhead_bytes
    elif engine.is_llama_cpp and hardware.gpus:
        overhead_bytes = LLAMA_SERVER.gpu_margin_bytes + hardware.driver_context_bytes
    required_bytes = estimate.total_bytes + (gpus - 1) * estimate.compute_bytes
    required_bytes += gpus * overhead_bytes
    shortfall = over_load_limit(estimate.total_bytes, hardware.load_limit, frugal=True)
    shortfall = shortfall or short_of(required_bytes, hardware.usable_bytes)
    gpu_bytes = (required_bytes // gpus,) * len(hardware.gpus)
    return Placement(required_bytes, gpu_bytes, 0, shortfall)
