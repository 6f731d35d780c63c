"""Ollama's own estimates. They allocate nothing, but they decide placement and eviction."""

import re

from ollama_deploy.sizing.cache import FLOAT_BYTES
from ollama_deploy.sizing.loads import ModelLoad
from ollama_deploy.units import GIB, MIB

_HEADROOM_PERCENT = 80
_BATCH_SURCHARGES = ((2048, 2 * GIB), (1024, 768 * MIB))
# The llama runner has a formula for the graph of each of these, led by the attention scores.
_GRAPHS_BY_SCORES = re.compile("chatglm|command-r|gemma2?|llama|phi2|qwen2|stablelm")


def free_bytes_wanted(load: ModelLoad, surcharge_bytes: int = 0) -> int:
    """From 0.30: with this much free on a card, the model is locked to it, fitting or not.

    Ollama counts the file, and an f16 cache in every layer whatever the model really keeps.
    """
    geometry, tokens = load.model.geometry, load.setting.context * load.setting.parallel
    kv_heads = max(min(geometry.keys.per_layer("attention.head_count_kv", default=1)), 1)
    cache_bytes = 4 * geometry.keys.layers * kv_heads * geometry.even_head_length * tokens
    size_bytes = load.model.variant.file_bytes + cache_bytes + surcharge_bytes
    return -(-size_bytes * 100 // _HEADROOM_PERCENT)


def free_bytes_to_join(load: ModelLoad) -> int:
    """From 0.30: with less than this still free, loading the model evicts another."""
    surcharges = (size for batch, size in _BATCH_SURCHARGES if load.setting.batch >= batch)
    return free_bytes_wanted(load, 0 if load.model.variant.embedding else next(surcharges, 0))


def llama_runner_graph_bytes(load: ModelLoad) -> int:
    """Before 0.30: what the llama runner sets aside on a GPU, as if it had no flash attention."""
    geometry, setting = load.model.geometry, load.setting
    kv_heads = max((shape.kv_heads for shape in geometry.attention), default=1)
    if not _GRAPHS_BY_SCORES.fullmatch(geometry.architecture):
        return geometry.heads // kv_heads * load.kv_cache_bytes // 6
    width, tokens = geometry.embedding_length, setting.context * setting.parallel
    scores = FLOAT_BYTES * setting.batch * (4 * width + tokens * (1 + geometry.heads))
    keys = FLOAT_BYTES * tokens * kv_heads * geometry.even_head_length
    logits = FLOAT_BYTES * setting.batch * (2 * width + geometry.vocab_size)
    output_layer = width * geometry.vocab_size * 105 // 128  # as Q6_K
    return max(scores + keys, logits + output_layer)
