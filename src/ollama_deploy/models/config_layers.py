"""Which layers of a `config.json` attend, look back only so far, or keep a state."""

from ollama_deploy.models import config_names as names
from ollama_deploy.models.config_file import ConfigFile
from ollama_deploy.models.description import Metadata

_WINDOWED = ("sliding_attention", "chunked_attention", "L")
_RECURRENT = ("linear_attention", "mamba", "conv", "M")
_FEED_FORWARD = ("moe", "mlp", "E", "-")
# llama.cpp expands the latent of these, and caches whole keys and values.
_EXPANDED_LATENT = ("minicpm3", "plm")


def layer_kinds(config: ConfigFile, layers: int) -> list[str]:
    """One word for each layer, from whichever way the configuration tells them apart."""
    if kinds := config.words(*names.LAYER_KINDS, "sliding_window_pattern"):
        return [kinds[layer % len(kinds)] for layer in range(layers)]
    attending = config.numbers("full_attn_idxs", "attn_layer_indices") or [
        number - 1 for number in config.part("linear_attn_config").numbers("full_attn_layers")
    ]
    if period := config.number("attn_layer_period"):
        attending = list(range(config.number("attn_layer_offset"), layers, period))
    if not attending:
        return []
    return ["attention" if layer in attending else "mamba" for layer in range(layers)]


def attention_keys(config: ConfigFile, architecture: str, layers: int, width: int) -> Metadata:
    kinds, heads = layer_kinds(config, layers), config.required(*names.HEADS)
    key_length = config.number(*names.HEAD_LENGTH) or width // heads
    value_length = config.number("v_head_dim") or key_length
    kv_heads = _kv_heads(config, heads)
    keys: Metadata = {"attention.head_count": heads}

    if rank := config.number("kv_lora_rank"):
        rope = config.number("qk_rope_head_dim")
        key_length = config.number("qk_nope_head_dim") + rope
        if architecture not in _EXPANDED_LATENT:
            keys |= {
                "attention.kv_lora_rank": rank,
                "attention.key_length_mla": key_length or rank,
                "attention.value_length_mla": value_length,
                "rope.dimension_count": rope,
            }
            kv_heads, key_length, value_length = [1], rank + rope, rank
    if not key_length:
        raise config.refusal(f"has more attention heads, {heads}, than its hidden_size")
    kv_heads = [kv_heads[layer % len(kv_heads)] for layer in range(layers)]

    if kinds and (full := _full_layer_shape(config)):
        keys |= {"attention.key_length_swa": key_length, "attention.value_length_swa": value_length}
        key_length = value_length = full.number("head_dim") or key_length
        kv_heads = [
            count if kind in _WINDOWED else full.number("num_key_value_heads") or count
            for count, kind in zip(kv_heads, kinds, strict=True)
        ]
    for layer, kind in enumerate(kinds):
        if kind in _RECURRENT + _FEED_FORWARD:
            kv_heads[layer] = 0
    if sharing := config.words("indexer_types"):
        keys["attention.indexer.types"] = tuple(word != "shared" for word in sharing)
    return keys | {
        "attention.head_count_kv": tuple(kv_heads) if len(set(kv_heads)) > 1 else kv_heads[0],
        "attention.key_length": key_length,
        "attention.value_length": value_length,
    }


def window_keys(config: ConfigFile, layers: int) -> Metadata:
    """Where nothing says which layers, the architecture's own pattern applies, as for a GGUF."""
    spellings = ("attention_chunk_size", "sliding_window")
    if not any(name in config.fields for name in spellings):
        return {}
    is_off = config.first("use_sliding_window") is False or config.first(*spellings) == -1
    keys: Metadata = {"attention.sliding_window": 0 if is_off else config.number(*spellings)}
    if windowed := tuple(kind in _WINDOWED for kind in layer_kinds(config, layers)):
        keys["attention.sliding_window_pattern"] = windowed
    elif period := config.number("sliding_window_pattern", "_sliding_window_pattern"):
        keys["attention.sliding_window_pattern"] = period
    return keys


def state_keys(config: ConfigFile, architecture: str, width: int) -> Metadata:
    if architecture.startswith("rwkv"):
        return {"wkv.head_size": config.required("head_size", "head_dim")}
    if architecture.startswith("kimi"):
        linear = config.part("linear_attn_config")
        return {
            "kda.head_dim": linear.number("head_dim") or config.required("linear_head_dim"),
            "ssm.conv_kernel": linear.number("short_conv_kernel_size")
            or config.number("linear_conv_kernel_dim"),
        }
    if heads := config.number("linear_num_value_heads"):  # a gated delta net
        return {
            "ssm.inner_size": heads * config.required("linear_value_head_dim"),
            "ssm.state_size": config.required("linear_key_head_dim"),
            "ssm.group_count": config.required("linear_num_key_heads"),
            "ssm.conv_kernel": config.required("linear_conv_kernel_dim"),
        }
    if state := config.number("ssm_state_size", "mamba_d_state", "state_size"):
        return {
            "ssm.inner_size": config.number("mamba_d_ssm")
            or config.number("mamba_num_heads") * config.number("mamba_head_dim")
            or (config.number("mamba_expand", "expand") or 2) * width,
            "ssm.state_size": state,
            "ssm.group_count": config.number("mamba_n_groups", "n_groups", "mamba_num_groups"),
            "ssm.conv_kernel": config.number("mamba_d_conv", "conv_kernel") or 4,
        }
    return {}


def feed_forward_keys(config: ConfigFile, layers: int) -> Metadata:
    """Nemotron-H makes each feed-forward block a layer of its own."""
    blocks = [kind in _FEED_FORWARD for kind in layer_kinds(config, layers)]
    if not any(blocks):
        return {}
    width = config.required("intermediate_size", "moe_intermediate_size")
    return {"feed_forward_length": tuple(width * is_block for is_block in blocks)}


def _kv_heads(config: ConfigFile, heads: int) -> list[int]:
    if isinstance(blocks := config.first("block_configs"), list) and blocks:  # pruned Llamas
        groups = (config.nested(b).part("attention").number("n_heads_in_group") for b in blocks)
        return [heads // size if size else 0 for size in groups]
    if config.first("multi_query") and not config.first("new_decoder_architecture"):
        return [1]
    listed = config.numbers(*names.KV_HEADS) or config.part("attn_config").numbers("kv_n_heads")
    if listed and not any(listed):
        raise config.refusal(f"gives no {names.KV_HEADS[0]} above zero")
    return listed or [heads]


def _full_layer_shape(config: ConfigFile) -> ConfigFile | None:
    """Gemma 4's full layers have wider heads than its windowed ones, and may have fewer."""
    for override in config.part("per_layer_config").fields.values():
        return config.nested(override)
    if "global_head_dim" not in config:
        return None
    shape = {"head_dim": config.number("global_head_dim")}
    if config.first("attention_k_eq_v") is not False:
        shape["num_key_value_heads"] = config.number("num_global_key_value_heads")
    return config.nested(shape)
