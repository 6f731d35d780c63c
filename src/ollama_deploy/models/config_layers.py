"""What each layer of a model is, from the many ways in which configurations tell them apart."""

from enum import Enum, auto
from typing import NamedTuple

from ollama_deploy.models import config_names as names
from ollama_deploy.models.architectures import ARCHITECTURES, EXPENSIVE_CASE, MAX_LAYERS, Recurrence
from ollama_deploy.models.config_file import ConfigFile

_WINDOWED = ("sliding_attention", "chunked_attention", "L")
_RECURRENT = ("linear_attention", "mamba", "conv", "M")
_SPARSE = ("moe", "E")
_FEED_FORWARD = (*_SPARSE, "mlp", "-")
_COMPRESSIONS = {"compressed_sparse_attention": 4, "heavily_compressed_attention": 128}
INDEXED_COMPRESSION = 4  # DeepSeek V4 picks among these entries, and reads all of coarser ones


class Mixer(Enum):
    """How a layer looks at earlier tokens."""

    ATTENTION = auto()
    RECURRENT = auto()
    NONE = auto()


class LayerLayout(NamedTuple):
    mixer: Mixer
    feeds_forward: bool = False
    is_sparse: bool = False  # it has routed experts
    heads: int = 0
    kv_heads: int = 0  # none unless it attends
    key_length: int = 0  # of one head, before any latent compresses it
    value_length: int = 0
    windowed: bool = False
    has_indexer: bool = False
    compression: int = 0  # tokens that are pooled into one cached entry


def read_layers(config: ConfigFile, architecture: str) -> list[LayerLayout]:
    count = config.number(*names.LAYERS) or len(config.words(*names.LAYER_KINDS))
    count = count or config.required(*names.LAYERS)
    if count > MAX_LAYERS:
        raise config.refusal(f"claims {count:,} layers")
    if ARCHITECTURES.get(architecture, EXPENSIVE_CASE).recurrence is Recurrence.ALL:
        return [LayerLayout(Mixer.RECURRENT)] * count
    kinds = layer_kinds(config, count) or [""] * count
    # Nemotron-H makes each feed-forward block a layer of its own.
    are_apart = any(kind in _FEED_FORWARD for kind in kinds)
    sparse = _sparse_layers(config, count)
    ratios = config.numbers("compress_ratios") or [_compression(config, kind) for kind in kinds]
    indexers = config.words("indexer_types") or ["full"]
    layers = []
    for index, kind in enumerate(kinds):
        layer = _attention(_settings(config, index, kind), index)
        if kind in _RECURRENT + _FEED_FORWARD:
            layer = layer._replace(kv_heads=0)
        if not layer.kv_heads:
            layer = layer._replace(mixer=Mixer.RECURRENT if kind in _RECURRENT else Mixer.NONE)
        ratio = ratios[index % len(ratios)]
        is_indexed = ratio == INDEXED_COMPRESSION or not any(ratios)
        layers.append(
            layer._replace(
                feeds_forward=kind in _FEED_FORWARD or not are_apart,
                is_sparse=index in sparse and (kind in _SPARSE or not are_apart),
                windowed=kind in _WINDOWED,
                has_indexer=is_indexed and indexers[index % len(indexers)] != "shared",
                compression=ratio,
            )
        )
    return layers


def layer_kinds(config: ConfigFile, layers: int) -> list[str]:
    """One word for each layer, or none if the configuration does not tell them apart."""
    kinds = config.words(*names.LAYER_KINDS, "sliding_window_pattern")
    if kinds := kinds or ["GL"[bool(flag)] for flag in config.numbers("hybrid_layer_pattern")]:
        return [kinds[layer % len(kinds)] for layer in range(layers)]
    attending = config.numbers("full_attn_idxs", "attn_layer_indices") or [
        number - 1 for number in config.part("linear_attn_config").numbers("full_attn_layers")
    ]
    if period := config.number("attn_layer_period"):
        attending = list(range(config.number("attn_layer_offset"), layers, period))
    elif "linear_num_value_heads" in config:  # Qwen's hybrids
        period = config.number("full_attention_interval") or 4
        attending = list(range(period - 1, layers, period))
    if not attending:
        return []
    return ["attention" if layer in attending else "mamba" for layer in range(layers)]


def _compression(config: ConfigFile, kind: str) -> int:
    return config.part("compress_rates").number(kind) or _COMPRESSIONS.get(kind, 0)


def _sparse_layers(config: ConfigFile, layers: int) -> set[int]:
    if not config.number(*names.EXPERTS) or config.first("enable_moe_block") is False:
        return set()
    kinds = config.words("mlp_layer_types") or config.items("moe_layer_freq")
    if kinds:
        return {layer for layer, kind in enumerate(kinds) if kind not in ("dense", 0)}
    if listed := config.first("moe_layers_enum", "moe_layers"):  # a list, or text such as "3,4,5"
        words = {word.strip() for word in str(listed).strip("[]()").split(",")}
        return {layer for layer in range(layers) if str(layer) in words}
    step = config.number(*names.SPARSE_STEP) or 1
    offset = config.number("expert_layer_offset") if "expert_layer_offset" in config else step - 1
    first = config.number("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")
    stepped = {layer for layer in range(first, layers) if layer % step == offset}
    return stepped - set(config.numbers("mlp_only_layers"))


def _settings(config: ConfigFile, index: int, kind: str) -> ConfigFile:
    """The configuration as one layer sees it: windowed and full layers may differ in shape."""
    own: dict[str, int] = {}
    if kind in _WINDOWED:
        other = config.part("attention_other_setting")  # Step's, where MiMo has a prefix
        for spellings in (names.HEADS, names.KV_HEADS, names.HEAD_LENGTH, ("v_head_dim",)):
            own[spellings[0]] = other.number(*spellings) or config.number(f"swa_{spellings[0]}")
        own[names.HEADS[0]] = config.number("num_sliding_attention_heads") or own[names.HEADS[0]]
    elif kind:  # Gemma 4's have wider heads, and may have fewer
        own["head_dim"] = config.number("global_head_dim")
        if config.first("attention_k_eq_v") is not False:
            own[names.KV_HEADS[0]] = config.number("num_global_key_value_heads")
    fields = config.fields | {name: value for name, value in own.items() if value}
    for number, override in config.part("per_layer_config").fields.items():
        if number.lstrip("0") == str(index).lstrip("0"):
            fields |= config.nested(override).fields
    return config.nested(fields)


def _attention(config: ConfigFile, index: int) -> LayerLayout:
    listed = config.numbers("num_attention_heads_per_layer") or [config.required(*names.HEADS)]
    heads = listed[index % len(listed)] or config.required(*names.HEADS)
    key_length = config.number(*names.HEAD_LENGTH) or config.required(*names.WIDTH) // heads
    value_length = config.number("v_head_dim") or key_length
    if rank := config.number("kv_lora_rank"):
        key_length = config.number("qk_nope_head_dim") + config.number("qk_rope_head_dim") or rank
    if not key_length:
        raise config.refusal(f"has more attention heads, {heads}, than its hidden_size")
    kv_heads = _kv_heads(config, heads, index)
    return LayerLayout(Mixer.ATTENTION, True, False, heads, kv_heads, key_length, value_length)


def _kv_heads(config: ConfigFile, heads: int, index: int) -> int:
    if blocks := config.items("block_configs"):  # pruned Llamas
        block = config.nested(blocks[index % len(blocks)])
        size = block.part("attention").number("n_heads_in_group")
        return heads // size if size else 0
    if config.first("multi_query") and not config.first("new_decoder_architecture"):
        return 1
    listed = config.numbers(*names.KV_HEADS) or config.part("attn_config").numbers("kv_n_heads")
    if listed and not any(listed):
        raise config.refusal(f"gives no {names.KV_HEADS[0]} above zero")
    return listed[index % len(listed)] if listed else heads
