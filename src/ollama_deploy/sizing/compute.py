"""The compute buffer: the most that is alive at once while one batch passes through the graph.

Unlike the cache, this varies with the backend and the build, so it is an upper estimate.
"""

from ollama_deploy.sizing.cache import FLOAT_BYTES, KvCache

_HALF_BYTES = 2
# The input, the residual, its norm, a block's output, and their sum.
_LIVE_VECTORS = 5


def compute_bytes(cache: KvCache) -> int:
    """The larger of the graph's two peaks, one inside a layer and one at the output."""
    geometry, setting, cells = cache.geometry, cache.setting, cache.masked_cells()
    floats = FLOAT_BYTES * setting.batch  # the bytes of one number for each token of the batch
    # Alive throughout: the tokens' vectors, the masks, and one layer's state going in and out.
    always = floats * (_LIVE_VECTORS * geometry.embedding_length + cells)
    always += floats * 2 * geometry.layer_input_width  # looked up, and projected
    always += 2 * FLOAT_BYTES * geometry.state_elements * setting.parallel

    # The gate, the up projection and their product, beside the room that attention has used.
    in_layer = floats * (3 * geometry.activation_width + geometry.attention_width)
    if setting.flash_attention:
        in_layer += _HALF_BYTES * setting.batch * cells  # it takes its masks in half precision
    else:
        in_layer += floats * geometry.heads * cells  # every head's scores
    # Builds since mid-2026 reserve logits for fewer tokens than a whole batch.
    at_output = 0 if geometry.kind.encoder else floats * geometry.vocab_size
    return always + max(in_layer, at_output)


def host_compute_bytes(cache: KvCache) -> int:
    """A GPU's inputs are built in RAM: the embedded tokens and the masks."""
    width = 2 * cache.geometry.embedding_length + cache.masked_cells()
    return FLOAT_BYTES * cache.setting.batch * width
