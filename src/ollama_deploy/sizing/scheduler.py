"""Ollama's own estimates. They allocate nothing, but they decide placement and eviction."""

from ollama_deploy.sizing.cache import FLOAT_BYTES
from ollama_deploy.sizing.loads import ModelLoad
from ollama_deploy.units import GIB, MIB

_HEADROOM_PERCENT = 80
_BATCH_SURCHARGES = ((2048, 2 * GIB), (1024, 768 * MIB))
# The llama runner has a formula for the graph of each of these, led by the attention scores.
_GRAPHS_BY_SCORES = (
    "chatglm",
    "command-r",
    "gemma",
    "gemma2",
    "llama",
    "phi2",
    "qwen2",
    "stablelm",
)


def predicted_bytes(load: ModelLoad) -> int:
    """From 0.30: the file, plus an f16 cache in every layer whatever the model really keeps."""
    keys, geometry = load.model.keys, load.model.geometry
    kv_heads = max(min(keys.per_layer("attention.head_count_kv", default=1)), 1)
    head_length = geometry.embedding_length // geometry.heads if geometry.heads else 0
    tokens = load.setting.context * load.setting.parallel
    return load.model.variant.file_bytes + 4 * keys.layers * kv_heads * head_length * tokens


def free_bytes_for_one_card(load: ModelLoad) -> int:
    """From 0.30: with this much free on a card, the model is locked to it, fitting or not."""
    return _with_headroom(predicted_bytes(load))


def free_bytes_to_join(load: ModelLoad) -> int:
    """From 0.30: with less than this still free, loading the model evicts another."""
    surcharges = (size for batch, size in _BATCH_SURCHARGES if load.setting.batch >= batch)
    surcharge = 0 if load.model.variant.embedding else next(surcharges, 0)
    return _with_headroom(predicted_bytes(load) + surcharge)


def llama_runner_graph_bytes(load: ModelLoad) -> int:
    """Before 0.30: what the llama runner sets aside on a GPU, as if it had no flash attention."""
    geometry, setting = load.model.geometry, load.setting
    kv_heads = max((shape.kv_heads for shape in geometry.attention), default=1)
    if geometry.architecture not in _GRAPHS_BY_SCORES:
        return geometry.heads // kv_heads * load.kv_cache_bytes // 6
    width, tokens = geometry.embedding_length, setting.context * setting.parallel
    scores = FLOAT_BYTES * setting.batch * (4 * width + tokens * (1 + geometry.heads))
    keys = FLOAT_BYTES * tokens * kv_heads * (width // geometry.heads)
    logits = FLOAT_BYTES * setting.batch * (2 * width + geometry.vocab_size)
    output_layer = width * geometry.vocab_size * 105 // 128  # as Q6_K
    return max(scores + keys, logits + output_layer)


def _with_headroom(size_bytes: int) -> int:
    return -(-size_bytes * 100 // _HEADROOM_PERCENT)
