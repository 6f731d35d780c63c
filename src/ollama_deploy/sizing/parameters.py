"""Count a model's parameters from its keys, for when there is no tensor table to sum."""

from ollama_deploy.models.description import Metadata
from ollama_deploy.sizing.geometry import Geometry, Keys

# Every layer of these is attention or a gated delta net, and then a gated feed-forward block.
_COUNTABLE = """
    cohere2 command-r deepseek2 exaone4 gemma gemma2 gemma3 glm4 glm4moe gpt-oss granite llama
    llama4 minimax-m2 mistral3 olmo2 olmoe phi3 phimoe qwen2 qwen2moe qwen2vl qwen3 qwen35
    qwen35moe qwen3moe qwen3next qwen3vl qwen3vlmoe seed_oss smollm3
"""
GATED_MATRICES = 3  # gate, up and down


def count_parameters(metadata: Metadata, vocab_size: int, *, tied: bool) -> int | None:
    """The text model's matrices, or None for a layout that is not known. Norms are negligible."""
    keys = Keys(metadata)
    if keys.architecture not in _COUNTABLE.split() or not vocab_size:
        return None
    if "feed_forward_length" not in keys and not _expert_width(keys):
        return None
    width, sparse_layers = keys.required("embedding_length"), _sparse_layers(keys)
    shared_width = keys.number("expert_shared_feed_forward_length") or (
        keys.number("expert_shared_count") * _expert_width(keys)
    )
    dense_width = (keys.layers - sparse_layers) * keys.number("feed_forward_length")
    recurrent_layers = Geometry(metadata, vocab_size).recurrent_layers
    return (
        (1 if tied else 2) * vocab_size * width
        + (keys.layers - recurrent_layers) * _attention_parameters(keys)
        + recurrent_layers * _delta_net_parameters(keys)
        + GATED_MATRICES * width * (dense_width + sparse_layers * shared_width)
        + sparse_layers * width * keys.number("expert_count")  # the routers
        + routed_parameters(keys)
    )


def routed_parameters(keys: Keys) -> int:
    """Of all the experts that a router chooses among."""
    matrices = 2 if keys.architecture.startswith("nemotron_h") else GATED_MATRICES
    width = keys.number("moe_latent_size") or keys.number("embedding_length")
    experts = _sparse_layers(keys) * keys.number("expert_count")
    return experts * matrices * width * _expert_width(keys)


def _expert_width(keys: Keys) -> int:
    return keys.number("expert_feed_forward_length") or keys.number("feed_forward_length")


def _sparse_layers(keys: Keys) -> int:
    if not keys.number("expert_count"):
        return 0
    layers = keys.layers
    if keys.is_list("feed_forward_length"):
        layers = sum(map(bool, keys.per_layer("feed_forward_length")))
    layers = max(layers - keys.number("leading_dense_block_count"), 0)
    return layers // (keys.number("interleave_moe_layer_step") or 1)


def _attention_parameters(keys: Keys) -> int:
    width, heads = keys.required("embedding_length"), keys.required("attention.head_count")
    if rank := keys.number("attention.kv_lora_rank"):
        rope = keys.number("rope.dimension_count")
        key, value = (keys.number(f"attention.{part}_length_mla") for part in ("key", "value"))
        query_rank = keys.number("attention.q_lora_rank")
        queries = (width + heads * key) * query_rank if query_rank else width * heads * key
        latent = width * (rank + rope) + rank * heads * (key - rope + value)
        return queries + latent + heads * value * width
    head_length = keys.number("attention.key_length") or width // heads
    gates = heads if "ssm.inner_size" in keys else 0  # Qwen's hybrids gate their attention
    kv_heads = keys.number("attention.head_count_kv") or heads
    return width * head_length * (2 * heads + gates + 2 * kv_heads)


def _delta_net_parameters(keys: Keys) -> int:
    queries_and_keys = 2 * keys.number("ssm.group_count") * keys.number("ssm.state_size")
    values_gate_and_output = 3 * keys.number("ssm.inner_size")
    return keys.number("embedding_length") * (queries_and_keys + values_gate_and_output)
