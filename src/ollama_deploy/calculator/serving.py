"""What an engine other than llama.cpp allocates for a model: the same cache, by other rules."""

from collections import Counter
from dataclasses import replace
from math import inf
from typing import NamedTuple

from ollama_deploy.calculator.engines import EngineRules
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.architectures import OLLAMA_SPELLINGS
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.cache import kv_cache_bytes, recurrent_state_bytes
from ollama_deploy.sizing.compute import compute_bytes
from ollama_deploy.sizing.estimate import Estimate
from ollama_deploy.sizing.geometry import Attention
from ollama_deploy.sizing.keys import Keys
from ollama_deploy.sizing.loads import variant_geometry
from ollama_deploy.sizing.runners import LLAMA_SERVER, Setting

_WHOLE_LAYERS = replace(LLAMA_SERVER, trims_windows=False, trims_chunks=False)


class Asked(NamedTuple):
    context: int
    parallel: int = 1
    cache_type: str = "f16"  # one of the engine's
    batch: int = 512
    flash_attention: bool = True
    depth: int = 0  # tokens already in the context, for the speed


class Served:
    def __init__(self, variant: Variant, engine: EngineRules, gpus: int) -> None:
        self.variant = variant
        self.engine = engine
        self.geometry = geometry = variant_geometry(variant)
        name = OLLAMA_SPELLINGS.get(geometry.architecture, geometry.architecture)
        has_pattern = any(shape.windowed for shape in geometry.attention)
        # Mistral and Phi-3 name a window, which the geometry leaves out as llama.cpp does.
        named = Keys(variant.metadata).number("attention.sliding_window")
        self.has_windows = has_pattern or 0 < named < (geometry.trained_context or inf)
        self.trims_windows = has_pattern and bool({"*", name} & set(engine.windowed))
        # Heads that do not divide evenly leave the engine to split the layers instead.
        self._shards = gpus if engine.splits_heads and geometry.heads % gpus == 0 else 1

    def estimate(self, asked: Asked) -> Estimate:
        setting = Setting(asked.context, asked.parallel, batch=asked.batch)
        return estimate_from_parts(
            self.variant.tag,
            self.variant.quant,
            self.engine,
            asked,
            weights_bytes=self.variant.weights.total_bytes + self.variant.projector_bytes,
            cache_bytes=self._cache_bytes(setting, asked.cache_type),
            state_bytes=recurrent_state_bytes(self.geometry, asked.parallel),
            compute_bytes=0
            if self.engine.reserve_holds_compute
            else compute_bytes(self.geometry, setting, LLAMA_SERVER),
        )

    def _cache_bytes(self, setting: Setting, cache_type: str) -> int:
        engine, geometry = self.engine, self.geometry
        scale = engine.cache_bits[cache_type] / 16
        if self.trims_windows and scale < 1 and not engine.quantizes_windows:
            raise BadInputError(
                f"{engine.title} cannot quantize the cache of a model with sliding windows, which "
                f"{self.variant.tag} has. Use --kv-cache-type f16."
            )
        full_bytes, windowed_bytes = (
            kv_cache_bytes(geometry, setting, _WHOLE_LAYERS, self._layers(windowed))
            for windowed in (False, True)
        )
        if not self.trims_windows:
            return round((full_bytes + windowed_bytes) * scale)
        if engine.window_share:
            return round((full_bytes + windowed_bytes * engine.window_share) * scale)
        beyond_window = engine.window_batches * setting.batch + engine.window_extra_tokens
        windowed_bytes = kv_cache_bytes(
            geometry, setting._replace(batch=beyond_window), LLAMA_SERVER, self._layers(True)
        )
        return round(full_bytes * scale + windowed_bytes * (engine.windows_stay_f16 or scale))

    def _layers(self, windowed: bool) -> Counter[Attention]:
        """Every GPU needs a KV head, so where there are fewer heads than GPUs they are copied."""
        layers: Counter[Attention] = Counter()
        for shape, count in self.geometry.attention.items():
            if shape.windowed == windowed:
                layers[shape._replace(kv_heads=max(shape.kv_heads, self._shards))] += count
        return layers


def estimate_from_parts(
    tag: str,
    quant: str,
    engine: EngineRules,
    asked: Asked,
    *,
    weights_bytes: int,
    cache_bytes: int = 0,
    state_bytes: int = 0,
    compute_bytes: int = 0,
) -> Estimate:
    return Estimate(
        tag=tag,
        quant=quant,
        runner=engine.name,
        context=asked.context,
        parallel=asked.parallel,
        batch=asked.batch,
        kv_cache_type=asked.cache_type,
        flash_attention=asked.flash_attention,
        weights_bytes=weights_bytes,
        kv_cache_bytes=cache_bytes,
        recurrent_state_bytes=state_bytes,
        compute_bytes=compute_bytes,
        draft_bytes=0,
        total_bytes=weights_bytes + cache_bytes + state_bytes + compute_bytes,
        projector_bytes=0,
        host_weights_bytes=0,
        approximate=True,
    )
