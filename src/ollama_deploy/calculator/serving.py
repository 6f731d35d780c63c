"""What an engine other than llama.cpp allocates for a model: the same cache, by other rules."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from ollama_deploy.calculator.engines import EngineRules
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.buffers import KvCache, compute_bytes, recurrent_state_bytes
from ollama_deploy.sizing.engines import LLAMA_SERVER, Setting
from ollama_deploy.sizing.estimate import Estimate, Fit, estimate_from, longest_context
from ollama_deploy.sizing.geometry import Attention
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.loads import variant_geometry
from ollama_deploy.sizing.notes import architecture_notes, trained_length_notes
from ollama_deploy.sizing.placement import Placement, over_load_limit, short_of
from ollama_deploy.units import MIB

_WHOLE_LAYERS = LLAMA_SERVER._replace(trims_windows=False, trims_chunks=False)


class Served:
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
        def fit_at(context: int, longest: int | None = None) -> Fit:
            estimate = self.estimate(asked._replace(context=context))
            return fit_evenly(estimate, self.engine, hardware, longest)

        trained = self.geometry.trained_context
        return fit_at(asked.context, longest_context(lambda n: fit_at(n).fits, trained))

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


def fit_evenly(
    estimate: Estimate, engine: EngineRules, hardware: Hardware, max_context: int | None = None
) -> Fit:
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
    return Fit.of(Placement(required_bytes, gpu_bytes, 0, shortfall), hardware, max_context)
