"""Count a model's experts from its keys, for when there is no tensor table to sum."""

from ollama_deploy.sizing.geometry import Keys

GATED_MATRICES = 3  # gate, up and down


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
