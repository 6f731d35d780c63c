"""The settings that one model can be loaded with, and everything that it then takes."""

from typing import NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.buffers import (
    BLOCK_ELEMENTS,
    KvCache,
    compute_bytes,
    filled_bytes,
    output_bytes,
    recurrent_state_bytes,
)
from ollama_deploy.sizing.builds import Build
from ollama_deploy.sizing.engines import GO_ENGINE, LLAMA_SERVER, Engine, Setting
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.hardware import Backend, Hardware
from ollama_deploy.tables import table
from ollama_deploy.units import format_tokens

# A batch is how many prompt tokens a model reads in one pass.
BATCHES = (256, 512, 1024, 2048)
DEFAULT_BATCH = 512  # Ollama's
_POOLS_LAST_TOKEN = 3  # a GGUF pooling_type
_DEFAULT_DRAFT_TOKENS = 4
_MAX_SLOTS = 256


class BatchLimit(NamedTuple):
    backend: Backend
    platforms: list[str]
    batch: int
    reason: str
    kind: str | None = None
    over_context: int = 0


class SizedModel:
    """One quant under one engine. Loads are remembered, since a search asks for each many times."""

    def __init__(self, variant: Variant, engine: Engine, draft_tokens: int | None = None) -> None:
        """With no `draft_tokens`, it drafts as its tag does by itself."""
        self.variant = variant
        self.engine = engine
        self.geometry = variant_geometry(variant)
        self.runner, self.build = engine.runner(variant), Build.of(engine)
        self.projector_bytes = variant.projector_bytes + variant.weights.projector_bytes
        self._loads: dict[Setting, ModelLoad] = {}

        has_draft = self.runner is LLAMA_SERVER and (
            variant.draft or self.geometry.prediction_attention
        )
        self.own_draft_tokens = _own_draft_tokens(variant) if has_draft else 0
        has_usable_head = variant.weights.draft_head_bytes and self.build.can_draft(self.geometry)
        self.can_draft = bool(
            has_draft
            and not variant.embedding
            and (variant.draft or has_usable_head or self.own_draft_tokens)
        )
        wanted = self.own_draft_tokens if draft_tokens is None else draft_tokens
        self.draft_tokens = wanted if self.can_draft else 0

    def load(self, asked: Setting) -> "ModelLoad":
        if asked not in self._loads:
            granted = self.engine.grant(asked, self.variant, self.geometry)
            self._loads[asked] = ModelLoad(self, granted)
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
                return f"{refusal}: its head size, {length}, is not a multiple of {BLOCK_ELEMENTS}"
        return None

    def context_obstacle(self, asked: Setting) -> str | None:
        """Why Ollama would use another context than the one asked for."""
        granted = self.load(asked).setting.context
        if granted < asked.context:
            return (
                f"Ollama cuts the context of {self.variant.tag} to its trained length, "
                f"{format_tokens(granted)} tokens, and has no setting (such as YaRN) to extend it"
            )
        if granted > asked.context:
            return f"Ollama raises the context of {self.variant.tag} to at least {granted} tokens"
        return None

    def batch_limit(self, context: int, hardware: Hardware) -> BatchLimit | None:
        limits = (limit for limit in self._batch_limits(hardware) if context > limit.over_context)
        return min(limits, key=lambda limit: limit.batch, default=None)

    def starting_batch(self, hardware: Hardware) -> int:
        """One that every context allows, so that a longer context never needs less memory."""
        return min([DEFAULT_BATCH, *(limit.batch for limit in self._batch_limits(hardware))])

    def planned_batch(self, wanted: int, context: int, hardware: Hardware) -> int:
        if self.needs_whole_input():
            return context
        limit = self.batch_limit(context, hardware)
        return min(wanted, context, limit.batch if limit else wanted)

    def needs_whole_input(self) -> bool:
        """llama.cpp embeds an input in pieces only with a cache, and a vector from the last token.

        For any other embedder, Ollama cuts a longer input to the batch and does not say so.
        """
        if self.geometry.kind.encoder:
            return True
        keys = self.geometry.keys
        in_pieces = keys.number("pooling_type") == _POOLS_LAST_TOKEN
        return self.variant.embedding and not (in_pieces and keys.number("attention.causal", 1))

    @property
    def input_bytes(self) -> int:
        """The lookup tables in RAM. Before 0.30, Gemma's tables for each layer go to the GPU."""
        weights = self.variant.weights
        if self.runner is GO_ENGINE and self.geometry.layer_input_width:
            return weights.tied_output_bytes
        return weights.input_bytes

    def gpu_weights_bytes(self) -> int:
        """The least that a GPU holds of the model's own file, the projector aside."""
        weights, geometry = self.variant.weights, self.geometry
        text_bytes = weights.total_bytes - weights.projector_bytes
        if not self.variant.approximate:
            return text_bytes - self.input_bytes + weights.tied_output_bytes
        # With no tensor table, the token table may have 16 bits, and per-layer ones any size.
        table_bytes = 2 * geometry.vocab_size * geometry.embedding_length
        return 0 if geometry.layer_input_width else max(text_bytes - table_bytes, 0) * 9 // 10

    def whole_image_tokens(self) -> int:
        """The batch that the model's largest image needs, or 0 if any will do."""
        # Ollama's own engine grows a batch to hold an image. Gemma's E models read one in order.
        if not self.engine.uses_llama_server or self.geometry.layer_input_width:
            return 0
        return int(table("batches")["image_tokens"].get(self.geometry.architecture, 0))

    def _batch_limits(self, hardware: Hardware) -> list[BatchLimit]:
        rows = hardware.batch_limits
        if not rows or self.needs_whole_input():
            return []
        has_experts = self.geometry.keys.number("expert_count") > 1
        kinds = (None, self.geometry.architecture, "moe" if has_experts else "dense")
        return [BatchLimit(**row) for row in rows if row.get("kind") in kinds]


class ModelLoad:
    def __init__(self, model: SizedModel, granted: Setting) -> None:
        self.model, self.setting = model, granted
        geometry, variant = model.geometry, model.variant
        self.cache = KvCache(geometry, granted, model.runner, model.build)
        self.contexts = [self.cache]  # and a draft's
        state_bytes = recurrent_state_bytes(geometry, granted.parallel)
        self.weights_bytes = variant.weights.total_bytes + variant.projector_bytes
        self.kv_cache_bytes = self.cache.size_bytes(geometry.attention)
        self.recurrent_state_bytes = state_bytes * model.runner.state_copies
        self.output_bytes = output_bytes(self.cache)  # always in RAM
        self.compute_bytes = compute_bytes(self.cache) + self.output_bytes
        self.draft_bytes = self._draft_bytes()  # all that speculative decoding adds
        held_bytes = self.weights_bytes + self.kv_cache_bytes + self.recurrent_state_bytes
        self.total_bytes = held_bytes + self.compute_bytes + self.draft_bytes
        # A checkpoint, in RAM, copies what each slot cannot rewind: its windows and its state.
        window_bytes = filled_bytes(geometry, granted.context, granted.cache_type, full=False)
        snapshot_bytes = state_bytes + window_bytes * granted.parallel
        self.checkpoint_bytes = snapshot_bytes if model.runner is LLAMA_SERVER else 0

    def context_granted_for(self, context: int) -> int:
        return self.model.load(self.setting._replace(context=context)).setting.context

    def _draft_bytes(self) -> int:
        """A draft runs in a second context: a file of its own, or the model's prediction layers."""
        model, draft = self.model, self.model.variant.draft
        if not model.draft_tokens:
            return 0
        geometry = variant_geometry(draft) if draft else model.geometry
        layers = geometry.attention if draft else geometry.prediction_attention
        # Ollama's cache type does not reach the draft.
        cache = KvCache(geometry, self.setting._replace(cache_type="f16"), build=model.build)
        self.contexts.append(cache)
        # A recurrent state is saved for each drafted token, in case that token is rejected.
        rollback_bytes = model.draft_tokens * self.recurrent_state_bytes
        weights_bytes = draft.weights.total_bytes if draft else 0
        return weights_bytes + cache.size_bytes(layers) + compute_bytes(cache) + rollback_bytes


def _own_draft_tokens(variant: Variant) -> int:
    """A draft file is used unless the tag turns it off, and a built-in head only if turned on."""
    default_tokens = _DEFAULT_DRAFT_TOKENS if variant.draft else 0
    tokens = variant.parameters.get("draft_num_predict", default_tokens)
    return max(int(tokens), 0) if isinstance(tokens, int | float) else 0


def variant_geometry(variant: Variant) -> Geometry:
    try:
        return Geometry(variant.metadata, variant.vocab_size)
    except BadInputError as error:
        raise BadInputError(f"{variant.tag}: {error}") from error
