"""What the engine allocates at load, beside the weights.

The KV cache and the recurrent state are exact, since they are allocated whole. The compute buffer
is the most that is alive at once while one batch passes through the graph.
"""

from collections import Counter

from ollama_deploy.models.description import Weights
from ollama_deploy.sizing.engines import LLAMA_SERVER, Runner, Setting
from ollama_deploy.sizing.geometry import Attention, Geometry

CELL_PADDING = 256
BLOCK_ELEMENTS = 32
FLOAT_BYTES = 4

# A quantized block also stores a two-byte scale.
_BLOCK_BYTES = {"f16": 64, "q8_0": 34, "q4_0": 18}
# The tokens that the Go engine keeps for these in place of their window, to reuse a prefix.
_REWIND_TOKENS = {"gemma4": 4096, "gpt-oss": 4096}
_HALF_BYTES = 2
# The input, the residual, its norm, a block's output, and their sum.
_LIVE_VECTORS = 5


class KvCache:
    """A cell holds one token in one layer. Cells are counted over all slots."""

    def __init__(self, geometry: Geometry, setting: Setting, runner: Runner = LLAMA_SERVER) -> None:
        self.geometry, self.setting, self.runner = geometry, setting, runner
        context, slots, kept = setting.context, setting.parallel, geometry.window_tokens
        # A windowed layer needs its window and the batch that is being read.
        if runner.pools_slots:
            full = _padded(context * slots)
            # With several slots it keeps one more token, for a stop token that is dropped.
            kept = max(kept + (slots > 1), _REWIND_TOKENS.get(geometry.name, 0))
            windowed = full if kept >= context else _padded(kept * slots + setting.batch)
        else:
            full = _padded(context) * slots
            windowed = _padded(min(context, kept + setting.batch)) * slots
        is_chunked = geometry.kind.window and geometry.kind.window.chunked
        is_trimmed = runner.trims_chunks if is_chunked else runner.trims_windows
        self.cells = {False: full, True: windowed if is_trimmed else full}  # by Attention.windowed

    def layer_cells(self, shape: Attention) -> int:
        if shape.tokens_per_cell == 1:
            return self.cells[shape.windowed]
        slots = self.setting.parallel
        return _padded(-(-self.cells[False] // (slots * shape.tokens_per_cell))) * slots

    def size_bytes(self, layers: Counter[Attention]) -> int:
        setting, runner = self.setting, self.runner
        widest = max((_value_elements(shape, runner) for shape in layers), default=0)
        # Without flash attention llama.cpp transposes the values, and makes every layer's as wide.
        least = widest if runner.evens_values and not setting.flash_attention else 0
        return sum(
            count
            * self.layer_cells(shape)
            * token_bytes(shape, setting.cache_type, runner, 0 if shape.for_indexer else least)
            for shape, count in layers.items()
        )

    def f16_layer_bytes(self) -> int:
        """CUDA's and ROCm's flash attention read a quantized cache through a copy of one layer."""
        layers = () if self.setting.cache_type == "f16" else self.geometry.attention
        sizes = (self.layer_cells(s) * token_bytes(s, "f16", self.runner) for s in layers)
        return max(sizes, default=0)

    def masked_cells(self) -> int:
        """The cells that a token is masked against. Full and windowed layers have a mask each."""
        if self.geometry.kind.encoder:
            return self.setting.batch
        cells = sum(self.cells[kind] for kind in {s.windowed for s in self.geometry.attention})
        return cells if self.runner.pools_slots else cells // self.setting.parallel


def recurrent_state_bytes(geometry: Geometry, slots: int) -> int:
    return FLOAT_BYTES * geometry.slot_state_elements * slots


def filled_bytes(geometry: Geometry, tokens: int, cache_type: str, *, full: bool = True) -> int:
    """What so many tokens fill in the windowed layers and, with `full`, in the others too."""
    return sum(
        count
        * (
            min(tokens, geometry.window_tokens)
            if shape.windowed
            else tokens // shape.tokens_per_cell
        )
        * token_bytes(shape, cache_type, LLAMA_SERVER)
        for shape, count in geometry.attention.items()
        if full or shape.windowed
    )


def token_bytes(shape: Attention, cache_type: str, runner: Runner, least_values: int = 0) -> int:
    """What one token takes in one layer."""
    elements = shape.kv_heads * shape.key_length + max(_value_elements(shape, runner), least_values)
    return elements * _BLOCK_BYTES[cache_type] // BLOCK_ELEMENTS


def _value_elements(shape: Attention, runner: Runner) -> int:
    has_values = runner.stores_latent_values or not shape.latent
    return shape.kv_heads * shape.value_length if has_values else 0


def _padded(cells: int) -> int:
    return -(-cells // CELL_PADDING) * CELL_PADDING


def compute_bytes(cache: KvCache) -> int:
    """The larger of the graph's two peaks, one inside a layer and one at the output.

    Unlike the cache, this varies with the backend and the build, so it is an upper estimate.
    """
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


def split_compute_bytes(cache: KvCache) -> int:
    """More on each of several cards: the pipeline keeps four copies of each mask."""
    return 3 * FLOAT_BYTES * cache.setting.batch * cache.masked_cells()


def offload_compute_bytes(cache: KvCache, weights: Weights, *, whole_layers: bool) -> int:
    """More on a GPU that borrows weights from RAM, one layer at a time, to read a prompt."""
    return weights.largest_layer_bytes
