"""Everything that one model takes when it is loaded with one setting."""

from dataclasses import dataclass

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.cache import (
    BLOCK_ELEMENTS,
    checkpoint_bytes,
    kv_cache_bytes,
    recurrent_state_bytes,
)
from ollama_deploy.sizing.compute import compute_bytes, dequantized_layer_bytes, host_compute_bytes
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.sizing.geometry import Geometry, geometry_of
from ollama_deploy.sizing.keys import Keys
from ollama_deploy.sizing.runners import Setting
from ollama_deploy.units import format_tokens

_DEFAULT_DRAFT_TOKENS = 4
_MAX_SLOTS = 256


@dataclass(frozen=True)
class ModelLoad:
    model: "SizedModel"
    setting: Setting  # as granted
    weights_bytes: int  # the projector's included
    kv_cache_bytes: int
    recurrent_state_bytes: int
    compute_bytes: int
    draft_bytes: int  # all that speculative decoding adds
    host_compute_bytes: int
    dequantized_layer_bytes: int
    checkpoint_bytes: int  # one checkpoint for each slot, in RAM

    @property
    def total_bytes(self) -> int:
        cache_bytes = self.kv_cache_bytes + self.recurrent_state_bytes
        return self.weights_bytes + cache_bytes + self.compute_bytes + self.draft_bytes

    @property
    def gpu_bytes(self) -> int:
        """The buffers on the GPU when every layer is there."""
        weights = self.model.variant.weights
        return self.total_bytes - weights.input_bytes + weights.tied_output_bytes


class SizedModel:
    """One quant under one engine. Loads are remembered, since a search asks for each many times."""

    def __init__(self, variant: Variant, engine: Engine) -> None:
        self.variant = variant
        self.engine = engine
        self.geometry = variant_geometry(variant)
        self.keys = Keys(variant.metadata)
        self.has_experts = self.keys.number("expert_count") > 1
        self.runner = engine.runner(variant)
        self.projector_bytes = variant.projector_bytes + variant.weights.projector_bytes
        self._loads: dict[Setting, ModelLoad] = {}

    def load(self, asked: Setting) -> ModelLoad:
        if asked not in self._loads:
            self._loads[asked] = self._size(self.engine.grant(asked, self.variant, self.geometry))
        return self._loads[asked]

    def obstacle(self, asked: Setting) -> str | None:
        """Why no amount of memory would load the model like this."""
        if self.engine.too_old_for(self.variant):
            return (
                f"{self.variant.tag} needs Ollama {self.variant.requires} or later, "
                f"not {self.engine.ollama_version}"
            )
        if self.load(asked).setting.parallel > _MAX_SLOTS:
            return f"llama.cpp has at most {_MAX_SLOTS} slots"
        return self.cache_obstacle(asked)

    def cache_obstacle(self, asked: Setting) -> str | None:
        granted = self.load(asked).setting
        if granted.cache_type == "f16":
            return None
        refusal = f"{self.variant.tag} cannot load with a {granted.cache_type} cache"
        if not granted.flash_attention:
            return f"{refusal}, which needs flash attention"
        for length in self.geometry.head_lengths:
            if length % BLOCK_ELEMENTS:
                return f"{refusal}: its head size, {length}, is no multiple of {BLOCK_ELEMENTS}"
        return None

    def context_obstacle(self, asked: Setting) -> str | None:
        """Why Ollama would use another context than the one asked for."""
        granted = self.load(asked).setting.context
        if granted < asked.context:
            return (
                f"Ollama cuts the context of {self.variant.tag} to its trained length, "
                f"{format_tokens(granted)} tokens, and has no setting for YaRN"
            )
        if granted > asked.context:
            return f"Ollama gives {self.variant.tag} at least {format_tokens(granted)} tokens"
        return None

    def _size(self, setting: Setting) -> ModelLoad:
        geometry, runner = self.geometry, self.runner
        snapshot_bytes = checkpoint_bytes(geometry, setting, runner) * setting.parallel
        state_bytes = recurrent_state_bytes(geometry, setting.parallel)
        return ModelLoad(
            model=self,
            setting=setting,
            weights_bytes=self.variant.weights.total_bytes + self.variant.projector_bytes,
            kv_cache_bytes=kv_cache_bytes(geometry, setting, runner),
            recurrent_state_bytes=state_bytes * runner.state_copies,
            compute_bytes=compute_bytes(geometry, setting, runner),
            draft_bytes=self._draft_bytes(setting),
            host_compute_bytes=host_compute_bytes(geometry, setting, runner),
            dequantized_layer_bytes=dequantized_layer_bytes(geometry, setting, runner),
            checkpoint_bytes=snapshot_bytes if runner.keeps_host_caches else 0,
        )

    def _draft_bytes(self, setting: Setting) -> int:
        """A draft runs in a second context: a file of its own, or the model's prediction layers."""
        draft = self.variant.draft
        default_tokens = _DEFAULT_DRAFT_TOKENS if draft else 0
        tokens = self.variant.parameters.get("draft_num_predict", default_tokens)
        if not self.runner.drafts or not isinstance(tokens, int | float) or tokens <= 0:
            return 0
        if draft:
            geometry = variant_geometry(draft)
            weights_bytes, layers = draft.weights.total_bytes, geometry.attention
        elif self.geometry.prediction_attention:
            geometry = self.geometry
            weights_bytes, layers = 0, geometry.prediction_attention
        else:
            return 0
        # Ollama's cache type does not reach the draft.
        setting = setting._replace(cache_type="f16")
        # A recurrent state is saved for each drafted token, in case that token is rejected.
        rollback_bytes = int(tokens) * recurrent_state_bytes(self.geometry, setting.parallel)
        return (
            weights_bytes
            + kv_cache_bytes(geometry, setting, self.runner, layers)
            + compute_bytes(geometry, setting, self.runner)
            + rollback_bytes
        )


def variant_geometry(variant: Variant) -> Geometry:
    try:
        return geometry_of(variant.metadata, variant.vocab_size)
    except BadInputError as error:
        raise BadInputError(f"{variant.tag}: {error}") from error
