"""The shape of a model, layer by layer, from its GGUF keys alone."""

from collections import Counter
from typing import NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.architectures import (
    ARCHITECTURES,
    EXPENSIVE_CASE,
    MAX_LAYERS,
    OLLAMA_SPELLINGS,
    Architecture,
    Indexer,
    Recurrence,
    Window,
)
from ollama_deploy.models.description import Metadata

_LARGEST_VOCABULARY = 262144  # assumed for a file that gives none
_RATIOS = "attention.compress_ratios"
_INDEXED_RATIO = 4  # the finest compression, whose blocks overlap and are chosen by an indexer


class Keys:
    """A file's keys, without their architecture prefix. Numbers that no model has are refused."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self.architecture = str(metadata.get("general.architecture", ""))
        self.layers = self.required("block_count")
        if self.layers > MAX_LAYERS:
            raise self._damaged(f"claims {self.layers} layers")

    def __contains__(self, key: str) -> bool:
        return f"{self.architecture}.{key}" in self._metadata

    def is_list(self, key: str) -> bool:
        return isinstance(self._metadata.get(f"{self.architecture}.{key}"), tuple)

    def number(self, key: str, default: int = 0) -> int:
        """The value, or the largest of a per-layer list."""
        return max(self._values(key), default=default)

    def required(self, key: str) -> int:
        if value := self.number(key):
            return value
        raise self._damaged(f"gives no {self.architecture or 'ARCHITECTURE'}.{key}")

    def per_layer(self, key: str, default: int = 0) -> list[int]:
        """One value for each layer. A shorter list is a pattern that repeats."""
        values = self._values(key) or [default]
        return [values[layer % len(values)] for layer in range(self.layers)]

    def _values(self, key: str) -> list[int]:
        if (found := self._metadata.get(f"{self.architecture}.{key}")) is None:
            return []
        values = found if isinstance(found, tuple) else (found,)
        for value in values:
            if isinstance(value, str) or not 0 <= value < 2**32:
                raise self._damaged(f"gives {value!r} for {self.architecture}.{key}")
        return [int(value) for value in values]

    def _damaged(self, problem: str) -> BadInputError:
        return BadInputError(
            f"The GGUF header {problem}, so its memory cannot be worked out. "
            "Name the file of a language model, not a projector, an adapter or a damaged copy."
        )


class Attention(NamedTuple):
    """What one layer caches for each token."""

    kv_heads: int
    key_length: int
    value_length: int
    windowed: bool = False
    latent: bool = False  # MLA: the value is a slice of the key
    tokens_per_cell: int = 1  # more where they are compressed
    for_indexer: bool = False  # beside the layer's own


class Geometry:
    def __init__(self, metadata: Metadata, vocab_size: int) -> None:
        self.keys = keys = Keys(metadata)
        self.architecture = keys.architecture  # as the file spells it
        self.name = OLLAMA_SPELLINGS.get(keys.architecture, keys.architecture)  # as llama.cpp does
        if self.name == "gemma3" and "pooling_type" in keys:
            self.name = "gemma-embedding"  # Ollama files EmbeddingGemma under its parent
        self.known = self.name in ARCHITECTURES
        self.kind = kind = ARCHITECTURES.get(self.name, EXPENSIVE_CASE)
        self.embeds = "pooling_type" in keys
        self.trained_context = keys.number("context_length") or None

        self.window_tokens = _window_tokens(keys, kind.window)
        windowed = _windowed_layers(keys, kind.window, self.window_tokens)
        shapes = _attention_shapes(keys, kind, windowed)
        recurrent = _recurrent_layers(keys, kind)
        # A draft file is all prediction layers.
        trunk = max(keys.layers - keys.number("nextn_predict_layers"), 0) or keys.layers
        attending = [
            layer
            for layer in range(_cached_layers(keys, kind, trunk))
            if shapes[layer].kv_heads
            and (kind.recurrence is Recurrence.BESIDE_ATTENTION or not recurrent[layer])
        ]
        caches = _caches(keys, kind, shapes)
        # How many caches there are of each shape.
        self.attention = Counter(shape for layer in attending for shape in caches[layer])
        for shape in self.attention:  # a looped model has a cache for each pass through its layers
            self.attention[shape] *= keys.number("num_loops") or 1
        # Next-token layers, which are cached only when they draft.
        self.prediction_attention = Counter(shape for layer in caches[trunk:] for shape in layer)
        if not self.prediction_attention and kind.recurrence is Recurrence.BETWEEN_INTERVALS:
            # Ollama's earlier Qwen3.5 files have one that their keys leave out.
            self.prediction_attention[max(shapes)] = 1

        marks_layers = "attention.recurrent_layers" in keys or "full_attention_interval" in keys
        is_linear = self.name == "minimax-01" or (marks_layers and not self.known)
        self.state_elements = _state_elements(keys, is_linear=is_linear)  # of a layer, for a slot
        stateful = recurrent[: trunk if kind.skips_layers else None]
        self.recurrent_layers = sum(stateful) if self.state_elements else 0
        self.slot_state_elements = (
            self.state_elements * self.recurrent_layers
            + _ngram_state_elements(keys, kind)
            + sum(n * _compressor_elements(shape) for shape, n in self.attention.items())
        )
        self.embedding_length = keys.required("embedding_length")
        self.heads = keys.number("attention.head_count")
        self.even_head_length = self.embedding_length // self.heads if self.heads else 0
        self.head_lengths = {n for shape in shapes for n in (shape.key_length, shape.value_length)}
        # Gemma's extra embeddings, one for each layer.
        per_layer = keys.number("embedding_length_per_layer_input", kind.layer_input_length)
        self.layer_input_width = keys.layers * per_layer
        # A token's queries and what they return, over all heads.
        self.attention_width = self.heads * max(s.key_length + s.value_length for s in shapes)
        if "wkv.head_size" in keys:  # RWKV mixes six vectors in place of queries
            self.attention_width = 6 * self.embedding_length
        self.activation_width = _activation_width(keys)
        self.residual_streams = _residual_streams(keys, kind)
        # Linear attention weighs every pair of a batch's tokens, in each head.
        self.pairing_heads = self.heads if is_linear and "ssm.inner_size" not in keys else 0
        self.vocab_size = vocab_size or keys.number("vocab_size") or _LARGEST_VOCABULARY


def _cached_layers(keys: Keys, kind: Architecture, trunk: int) -> int:
    """How many layers, from the first, may have a cache of their own."""
    if kind.encoder:
        return 0
    if kind.cached_layers:
        return min(kind.cached_layers, trunk)
    return trunk - keys.number("attention.shared_kv_layers") if kind.skips_layers else keys.layers


def _window_tokens(keys: Keys, window: Window | None) -> int:
    if window is None or window.only_with_layers not in (None, keys.layers):
        return 0
    tokens = keys.number("attention.sliding_window", window.default_tokens)
    return (window.fixed_tokens or tokens) if tokens else 0


def _windowed_layers(keys: Keys, window: Window | None, window_tokens: int) -> list[bool]:
    pattern = "attention.sliding_window_pattern"
    if window is None or not window_tokens:
        return [False] * keys.layers
    if keys.is_list(pattern):
        return [bool(flag) for flag in keys.per_layer(pattern)]
    period = keys.number(pattern, window.period)
    full_position = 0 if window.full_first else period - 1
    return [not period or layer % period != full_position for layer in range(keys.layers)]


def _attention_shapes(keys: Keys, kind: Architecture, windowed: list[bool]) -> list[Attention]:
    is_headless = "wkv.head_size" in keys and not keys.number("attention.head_count")
    if kind.recurrence is Recurrence.ALL or is_headless:
        return [Attention(0, 0, 0)] * keys.layers
    if keys.architecture == "glm4moelite":
        # Ollama's files give the sizes before MLA compresses them.
        rank = keys.required("attention.kv_lora_rank")
        latent_length = rank + keys.required("rope.dimension_count")
        return [Attention(1, latent_length, rank, latent=True)] * keys.layers

    key_length = keys.number("attention.key_length") or _head_length(keys)
    value_length = keys.number("attention.value_length") or _head_length(keys)
    # DeepSeek-V4's keys are its values too.
    latent = keys.number("attention.key_length_mla") > 0 or bool(kind.compresses and kind.window)
    full = Attention(0, key_length, value_length, latent=latent)
    narrow = full._replace(
        key_length=keys.number("attention.key_length_swa") or key_length,
        value_length=keys.number("attention.value_length_swa") or value_length,
        windowed=True,
    )
    if kind is EXPENSIVE_CASE:  # any layer may be of either sort
        full = full._replace(
            key_length=max(key_length, narrow.key_length),
            value_length=max(value_length, narrow.value_length),
        )
    # Ollama's Gemma 4 files may count the heads of full layers under a key of their own.
    full_heads = keys.number("attention.global_head_count_kv")
    return [
        narrow._replace(kv_heads=heads)
        if is_windowed
        else full._replace(kv_heads=full_heads or heads)
        for heads, is_windowed in zip(_kv_heads(keys), windowed, strict=True)
    ]


def _caches(keys: Keys, kind: Architecture, shapes: list[Attention]) -> list[list[Attention]]:
    """Each layer's own cache, then those that sparse attention keeps beside it."""
    caches = [[shape] for shape in shapes]
    index_length = keys.number("attention.indexer.key_length")
    if kind.indexer and index_length:
        length = kind.indexer.vectors * index_length
        for layer, is_indexed in zip(caches, _indexed_layers(keys, kind.indexer), strict=True):
            if is_indexed and not layer[0].windowed:
                layer.append(layer[0]._replace(kv_heads=1, key_length=length, for_indexer=True))
    if kind.compresses and (kind.window or _RATIOS in keys):
        for layer, ratio in zip(caches, keys.per_layer(_RATIOS, _INDEXED_RATIO), strict=True):
            blocks = layer[0]._replace(windowed=False, latent=True, tokens_per_cell=ratio)
            if ratio:
                layer.append(blocks)
            if ratio == _INDEXED_RATIO:
                layer.append(blocks._replace(kv_heads=1, key_length=index_length, for_indexer=True))
    return caches


def _indexed_layers(keys: Keys, indexer: Indexer) -> list[bool]:
    if "attention.indexer.types" in keys:
        return [bool(flag) for flag in keys.per_layer("attention.indexer.types")]
    if indexer.shared_from_context and keys.number("context_length") >= indexer.shared_from_context:
        return [layer < 2 or layer % 4 == 2 for layer in range(keys.layers)]
    first = 0 if indexer.in_dense_layers else keys.number("leading_dense_block_count")
    return [layer >= first for layer in range(keys.layers)]


def _head_length(keys: Keys) -> int:
    """Where head counts differ, the engine goes by the first layer's."""
    heads = keys.per_layer("attention.head_count")[0] or keys.required("attention.head_count")
    return keys.required("embedding_length") // heads


def _kv_heads(keys: Keys) -> list[int]:
    grouped = "attention.head_count_kv"
    return keys.per_layer(grouped if grouped in keys else "attention.head_count")


def _recurrent_layers(keys: Keys, kind: Architecture) -> list[bool]:
    headless = [heads == 0 for heads in _kv_heads(keys)]
    match kind.recurrence:
        case Recurrence.NONE:
            return [False] * keys.layers
        case Recurrence.ALL | Recurrence.BESIDE_ATTENTION:
            return [True] * keys.layers
        case Recurrence.WITHOUT_KV_HEADS:
            return headless
        case Recurrence.WITHOUT_KV_HEADS_OR_FFN:
            widths = keys.per_layer("feed_forward_length")
            return [bare and not width for bare, width in zip(headless, widths, strict=True)]
        case Recurrence.BETWEEN_INTERVALS:
            if "attention.recurrent_layers" in keys:
                return [bool(flag) for flag in keys.per_layer("attention.recurrent_layers")]
            if any(headless):  # as Ollama's converter marks them
                return headless
            interval = keys.number("full_attention_interval") or kind.interval
            return [(layer + 1) % interval != 0 for layer in range(keys.layers)]


def _state_elements(keys: Keys, *, is_linear: bool) -> int:
    """The recent inputs of a layer's convolution, plus the state that it carries forward."""
    width = keys.number("embedding_length")
    if head_size := keys.number("wkv.head_size"):  # RWKV
        return width * (keys.number("token_shift_count", 2) + head_size)
    if kernel := keys.number("shortconv.l_cache"):  # LFM2
        return width * (kernel - 1)
    if head_size := keys.number("kda.head_dim"):  # Kimi: one convolution each for Q, K and V
        inner = keys.number("attention.head_count") * head_size
        return inner * (3 * ((keys.number("ssm.conv_kernel") or 4) - 1) + head_size)
    inner, state = keys.number("ssm.inner_size"), keys.number("ssm.state_size")
    if not inner and is_linear:  # MiniMax: a square for each head, and no convolution
        head_size = keys.number("attention.key_length") or _head_length(keys)
        return keys.number("attention.head_count") * head_size**2
    # Mamba, and the gated delta net of Qwen
    channels = inner + 2 * keys.number("ssm.group_count") * state
    return max(keys.number("ssm.conv_kernel") - 1, 0) * channels + state * inner


def _ngram_state_elements(keys: Keys, kind: Architecture) -> int:
    """One layer of Qwen3.8 Flash Next convolves n-gram embeddings. The defaults are its own."""
    if not (kind.indexer and keys.number("embedding_length_per_layer_input")):
        return 0
    history = max(keys.number("ple.conv_kernel", 4) - 1, 0) * keys.number("ple.ngram_size", 3)
    return history * keys.number("hyper_connection.count", 4) * keys.number("embedding_length")


def _compressor_elements(shape: Attention) -> int:
    """The keys and the scores of the block that is not yet full, and of any that it overlaps."""
    if shape.tokens_per_cell == 1:
        return 0
    overlap = 2 if shape.tokens_per_cell == _INDEXED_RATIO else 1
    return 2 * (overlap * shape.tokens_per_cell) * (overlap * shape.key_length)


def _residual_streams(keys: Keys, kind: Architecture) -> int:
    """How many vectors of a token pass from one layer to the next."""
    if block := keys.number("attn_res.block_size"):  # Kimi K3 keeps the output of every block
        return 2 + keys.layers // block
    return keys.number("hyper_connection.count") or keys.number(
        "altup.num_inputs", kind.residual_streams
    )


def _activation_width(keys: Keys) -> int:
    """Of the widest feed-forward block, over the experts that a token uses."""
    dense = keys.number("feed_forward_length")
    expert = keys.number("expert_feed_forward_length") or dense
    # Each chosen expert also returns a full-width vector, before they are summed.
    routed = keys.number("expert_used_count") * max(expert, keys.number("embedding_length"))
    shared = keys.number("expert_shared_feed_forward_length")
    return max(dense, routed + shared, 2 * keys.number("ssm.inner_size"))
