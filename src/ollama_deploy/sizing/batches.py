"""The batch that a model is planned with: how many prompt tokens it reads in one pass."""

from typing import NamedTuple

from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.tables import table

BATCHES = (256, 512, 1024, 2048)
DEFAULT_BATCH = 512  # Ollama's
_DEFAULT_EMBEDDING_BATCH = 2048
_POOLS_LAST_TOKEN = 3  # a GGUF pooling_type


class BatchLimit(NamedTuple):
    backend: Backend
    batch: int
    reason: str
    kind: str | None = None
    over_context: int = 0


def batch_limit(model: SizedModel, context: int, backend: Backend) -> BatchLimit | None:
    limits = (limit for limit in _limits_for(model, backend) if context > limit.over_context)
    return min(limits, key=lambda limit: limit.batch, default=None)


def starting_batch(model: SizedModel, backend: Backend) -> int:
    """One that every context allows, so that a longer context never needs less memory."""
    return min([DEFAULT_BATCH, *(limit.batch for limit in _limits_for(model, backend))])


def planned_batch(model: SizedModel, wanted: int, context: int, backend: Backend) -> int:
    if needs_whole_input(model):
        return context
    if model.variant.embedding:
        wanted = _DEFAULT_EMBEDDING_BATCH
    limit = batch_limit(model, context, backend)
    return min(wanted, context, limit.batch if limit else wanted)


def needs_whole_input(model: SizedModel) -> bool:
    """llama.cpp embeds an input in pieces only with a cache, and a vector from the last token.

    For any other embedder, Ollama cuts a longer input to the batch and does not say so.
    """
    if model.geometry.kind.encoder:
        return True
    keys = model.geometry.keys
    in_pieces = keys.number("pooling_type") == _POOLS_LAST_TOKEN
    return model.variant.embedding and not (in_pieces and keys.number("attention.causal", 1))


def whole_image_tokens(model: SizedModel) -> int:
    """The batch that the model's largest image needs, or 0 if any will do."""
    # Ollama's own engine grows a batch to hold an image. Gemma's small E models read one in order.
    if not model.engine.uses_llama_server or model.geometry.layer_input_width:
        return 0
    return int(table("batches")["image_tokens"].get(model.geometry.architecture, 0))


def _limits_for(model: SizedModel, backend: Backend) -> list[BatchLimit]:
    rows = [row for row in table("batches")["limit"] if row["backend"] == backend]
    if not rows or needs_whole_input(model):
        return []
    has_experts = model.geometry.keys.number("expert_count") > 1
    kinds = (None, model.geometry.architecture, "moe" if has_experts else "dense")
    return [BatchLimit(**row) for row in rows if row.get("kind") in kinds]
