"""What the engine allocates at load, beside the weights.

The KV cache and the recurrent state are exact, since they are allocated whole. The compute buffer
is the most that is alive at once while one batch passes through the graph.
"""

from collections import Counter

from ollama_deploy.models.description import Weights
from ollama_deploy.sizing.builds import ANY_BUILD, Build
from ollama_deploy.sizing.engines import GO_ENGINE, LLAMA_SERVER, Runner, Setting
from ollama_deploy.sizing.geometry import Attention, Geometry

CELL_PADDING = 256
BLOCK_ELEMENTS = 32
FLOAT_BYTES = 4

# A quantized block also stores a two-byte scale.
_BLOCK_BYTES = {"f16": 64, "q8_0": 34, "q4_0": 18}
# The tokens that the Go engine keeps for these in place of their window, to reuse a prefix.
_REWIND_TOKENS = {"gemma4": 4096, "gpt-oss": 4096}
_LONGEST_WINDOW = 8192  # that the engine gives a model whose file names none
_HALF_BYTES = 2
# The input, the residual, its norm, a block's output, and their sum.
_LIVE_VECTORS = 5
_STREAM_COPIES = 4  # of each further residual stream: read, normed, mixed and written
_POSITION_BYTES = 8
_BOOKKEEPING_BYTES = 1024  # for each token: its positions, its cells, and its share of rotations
_PIPELINE_COPIES = 4  # GGML_SCHED_MAX_COPIES


class KvCache:
    """A cell holds one token in one layer. Cells are counted over all slots."""

    def __init__(
        self,
        geometry: Geometry,
        setting: Setting,
        runner: Runner = LLAMA_SERVER,
        build: Build = ANY_BUILD,
    ) -> None:
        self.geometry, self.setting, self.runner, self.build = geometry, setting, runner, build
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
        """The cells that a token is masked against. Each sort of layer has a mask."""
        if self.geometry.kind.encoder:
            return self.setting.batch * (1 + ("attention.sliding_window" in self.geometry.keys))
        cells = self._seen_cells(for_indexer=False)
        if self.geometry.known:
            return cells
        window = self.geometry.keys.number("attention.sliding_window")  # some layers may have one
        return cells + min(cells, _padded(max(window, _LONGEST_WINDOW) + self.setting.batch))

    def indexed_cells(self) -> int:
        """The cells that an indexer scores for a token."""
        return self._seen_cells(for_indexer=True)

    def _seen_cells(self, *, for_indexer: bool) -> int:
        shapes = (s for s in self.geometry.attention if s.for_indexer == for_indexer)
        cells = sum({(s.windowed, s.tokens_per_cell): self.layer_cells(s) for s in shapes}.values())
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
    # Alive throughout: the tokens' vectors, the inputs, and one layer's state going in and out.
    vectors = _LIVE_VECTORS + _STREAM_COPIES * (geometry.residual_streams - 1)
    always = floats * vectors * geometry.embedding_length + _input_bytes(cache, FLOAT_BYTES)
    always += floats * 2 * geometry.layer_input_width  # looked up, and projected
    always += 2 * FLOAT_BYTES * geometry.state_elements * setting.parallel
    always += hole_bytes(cache)

    # The gate, the up projection and their product, beside the room that attention has used.
    in_layer = floats * (3 * geometry.activation_width + geometry.attention_width)
    in_layer += floats * 2 * geometry.pairing_heads * setting.batch  # scores, and their decay
    in_layer += floats * cache.indexed_cells()  # an indexer's scores
    if "attention.indexer.block_size" in geometry.keys:  # each of its heads chooses for itself
        in_layer += _indexer_heads_bytes(cache)
    if "attention.relative_buckets_count" in geometry.keys:  # T5's bias, a copy, and the scores
        in_layer += 3 * _scores_bytes(cache)
    if setting.flash_attention:
        in_layer += _HALF_BYTES * setting.batch * cells  # it takes its masks in half precision
    else:
        in_layer += _scores_bytes(cache)

    # Builds since mid-2026 reserve logits for fewer tokens. The rest stays counted, as a margin.
    outputs = 0 if geometry.kind.encoder else setting.batch
    return always + max(in_layer, FLOAT_BYTES * outputs * geometry.vocab_size)


def hole_bytes(cache: KvCache) -> int:
    """The allocator moves nothing, so a freed activation may leave a hole that stays unused."""
    return FLOAT_BYTES * cache.setting.batch * cache.geometry.activation_width


def backend_compute_bytes(cache: KvCache, backend: str) -> int:
    """What this backend's kernels need on top of `compute_bytes`."""
    copy_bytes = cache.f16_layer_bytes() if backend in ("cuda", "rocm") else 0
    is_fused = cache.build.fuses_indexer(cache.geometry, backend)
    return copy_bytes + (0 if is_fused else _indexer_heads_bytes(cache))


def split_compute_bytes(cache: KvCache) -> int:
    """What each card needs on top of `compute_bytes`, with all layers shared among several.

    They work on successive batches at once, so each keeps several copies of what it is sent: the
    inputs, and the vectors of the card before it. That may cut a recurrent layer at its widest.
    """
    geometry = cache.geometry
    width = (2 + geometry.residual_streams) * geometry.embedding_length
    width += geometry.layer_input_width + 2 * geometry.keys.number("ssm.inner_size")
    vector_bytes = FLOAT_BYTES * cache.setting.batch * width
    return _PIPELINE_COPIES * vector_bytes + (_PIPELINE_COPIES - 1) * _input_bytes(cache)


def offload_compute_bytes(cache: KvCache, weights: Weights, *, whole_layers: bool) -> int:
    """What the GPU needs on top of `compute_bytes`, with experts or whole layers in RAM.

    It still reads prompts, through copies of what a layer has in RAM. Tensors are copied one at
    a time, but the allocator does not always reuse the room of the last.
    """
    if not whole_layers and weights.expert_layers:
        return weights.expert_bytes // weights.expert_layers
    if not whole_layers:
        return weights.largest_layer_bytes
    geometry = cache.geometry
    cached = (cache.size_bytes(Counter([shape])) for shape in geometry.attention)
    size_bytes = weights.largest_layer_bytes + max(cached, default=0)
    if geometry.kind.sinks and not cache.setting.flash_attention:
        size_bytes += _scores_bytes(cache)  # made on the CPU, and copied for the softmax
    return size_bytes


def host_compute_bytes(cache: KvCache, *, split: bool = False) -> int:
    """A GPU's inputs are built in RAM, and its outputs are returned there."""
    geometry, floats = cache.geometry, FLOAT_BYTES * cache.setting.batch
    # Tokens may come as numbers or as vectors, and the graph has room to look up and merge both.
    vector_bytes = floats * (2 * geometry.embedding_length + geometry.layer_input_width)
    copies = _PIPELINE_COPIES if split else 1
    return vector_bytes + copies * (vector_bytes + _input_bytes(cache)) + output_bytes(cache)


def output_bytes(cache: KvCache) -> int:
    """In RAM, from an embedder's first full batch: each token's vector, and its unused logits."""
    geometry = cache.geometry
    if not geometry.embeds or cache.runner is GO_ENGINE:
        return 0
    has_logits = cache.build.gives_encoders_logits or not geometry.kind.encoder
    width = geometry.embedding_length + (geometry.vocab_size if has_logits else 0)
    return FLOAT_BYTES * cache.setting.batch * width


def _input_bytes(cache: KvCache, mask_bytes: int = 0) -> int:
    """What a batch brings besides its tokens, which is mostly masks."""
    geometry, setting = cache.geometry, cache.setting
    index_mask_bytes = _HALF_BYTES if setting.flash_attention else FLOAT_BYTES
    mask_bytes = mask_bytes or (index_mask_bytes if cache.build.has_half_masks else FLOAT_BYTES)
    size_bytes = mask_bytes * cache.masked_cells() + index_mask_bytes * cache.indexed_cells()
    size_bytes += _BOOKKEEPING_BYTES + FLOAT_BYTES * geometry.keys.number("attention.indexer.top_k")
    size_bytes += FLOAT_BYTES * geometry.pairing_heads * setting.batch
    if not setting.flash_attention:  # where each number of a transposed value is to be stored
        widest = max((_value_elements(s, cache.runner) for s in geometry.attention), default=0)
        sorts = len({shape.windowed for shape in geometry.attention}) if geometry.known else 2
        size_bytes += _POSITION_BYTES * widest * sorts
    return setting.batch * size_bytes


def _scores_bytes(cache: KvCache) -> int:
    """Without flash attention, every head's."""
    return FLOAT_BYTES * cache.setting.batch * cache.geometry.heads * cache.masked_cells()


def _indexer_heads_bytes(cache: KvCache) -> int:
    """Every head's scores, and a reordered copy."""
    heads = cache.geometry.keys.number("attention.indexer.head_count")
    return 2 * FLOAT_BYTES * cache.setting.batch * heads * cache.indexed_cells()
