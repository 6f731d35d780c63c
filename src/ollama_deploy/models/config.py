"""Turn a `config.json` into the keys that the model's GGUF file would have."""

from pathlib import Path

from ollama_deploy.models import config_names as names
from ollama_deploy.models.architectures import ARCHITECTURES, EXPENSIVE_CASE, Recurrence
from ollama_deploy.models.config_file import ConfigFile, read_config
from ollama_deploy.models.config_layers import LayerLayout, layer_kinds, read_layers
from ollama_deploy.models.description import Metadata
from ollama_deploy.models.precision import Precision
from ollama_deploy.tables import letters

# Where multimodal models keep the settings of their language model.
_NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
# llama.cpp expands the latent of these, and caches whole keys and values.
_EXPANDED_LATENT = ("minicpm3", "plm")


class Blueprint:
    """A model's shape, with no weights to measure. Its next-token layers are left out."""

    def __init__(self, path: Path) -> None:
        self.source = str(path)
        config = read_config(path)
        for nest in _NESTS:
            if inner := config.part(nest).fields:
                outer = {n: v for n, v in config.fields.items() if n != nest and v is not None}
                unset = {name for name in outer if inner.get(name) is None}
                config = config.nested(inner | {name: outer[name] for name in unset})
        self.architecture = architecture = _architecture(config)
        self.config = config = config.nested(names.DEFAULTS.get(architecture, {}) | config.fields)
        self.layers = read_layers(config, architecture)
        keys = _keys(config, architecture, self.layers)
        self.metadata: Metadata = {"general.architecture": architecture}
        self.metadata |= {f"{architecture}.{key}": value for key, value in keys.items()}
        self.vocab_size = config.number("vocab_size", "padded_vocab_size")
        # The token table is the output layer.
        self.tied = bool(config.first("tie_embedding", "tie_word_embeddings"))
        self.precision = Precision(config, path.with_name("hf_quant_config.json"))


def _architecture(config: ConfigFile) -> str:
    spellings = {letters(name): name for name in ARCHITECTURES}
    for architecture, model_types in names.MODEL_TYPES.items():
        spellings |= {letters(name): architecture for name in model_types.split()}
    model_type = str(config.first("model_type") or "").lower().removesuffix("_text")
    # As in LlamaForCausalLM, which is what llama.cpp's converter goes by.
    by_class = next(iter(config.words("architectures")), "unnamed").partition("For")[0]
    found = spellings.get(letters(model_type)) or spellings.get(letters(by_class))
    if found == "nemotron_h" and config.number(*names.EXPERTS):
        return "nemotron_h_moe"
    return found or model_type or by_class


def _keys(config: ConfigFile, architecture: str, layers: list[LayerLayout]) -> Metadata:
    width = config.required(*names.WIDTH)
    kind = ARCHITECTURES.get(architecture, EXPENSIVE_CASE)
    keys: Metadata = {"block_count": len(layers), "embedding_length": width}
    copied = {key: config.number(*spellings.split()) for key, spellings in names.COPIED.items()}
    keys |= {key: value for key, value in copied.items() if value}
    sparse = [layer.is_sparse for layer in layers]
    if not any(sparse):
        keys = {key: value for key, value in keys.items() if not key.startswith("expert_")}
    elif sparse == sorted(sparse) and not sparse[0]:  # however the configuration lists them
        keys["leading_dense_block_count"] = sparse.index(True)
    if not all(layer.feeds_forward for layer in layers) and kind.recurrence is not Recurrence.ALL:
        ffn = config.number("intermediate_size", "moe_intermediate_size")
        keys["feed_forward_length"] = tuple(ffn * layer.feeds_forward for layer in layers)
    if kind.recurrence is not Recurrence.ALL:
        keys |= _attention_keys(config, architecture, layers) | _window_keys(config, layers)
    if kind.recurrence is not Recurrence.NONE:
        keys |= _state_keys(config, architecture, width)
    return keys


def _attention_keys(config: ConfigFile, architecture: str, layers: list[LayerLayout]) -> Metadata:
    attending = [layer for layer in layers if layer.kv_heads] or layers
    full = next((layer for layer in attending if not layer.windowed), attending[0])
    narrow = next((layer for layer in attending if layer.windowed), full)
    kv_heads = [layer.kv_heads for layer in layers]
    keys: Metadata = {
        "attention.head_count": _one_or_each([layer.heads for layer in layers]),
        "attention.key_length": full.key_length,
        "attention.value_length": full.value_length,
        "attention.key_length_swa": narrow.key_length,
        "attention.value_length_swa": narrow.value_length,
    }
    if (rank := config.number("kv_lora_rank")) and architecture not in _EXPANDED_LATENT:
        rope = config.number("qk_rope_head_dim")
        kv_heads = [min(count, 1) for count in kv_heads]
        keys = {
            "attention.head_count": full.heads,
            "attention.key_length": rank + rope,
            "attention.value_length": rank,
            "attention.kv_lora_rank": rank,
            "attention.key_length_mla": full.key_length,
            "attention.value_length_mla": full.value_length,
            "rope.dimension_count": rope,
        }
    if "index_head_dim" in config:
        keys["attention.indexer.types"] = tuple(layer.has_indexer for layer in layers)
    if any(layer.compression for layer in layers):
        keys["attention.compress_ratios"] = tuple(layer.compression for layer in layers)
    return keys | {"attention.head_count_kv": _one_or_each(kv_heads)}


def _one_or_each(values: list[int]) -> int | tuple[int, ...]:
    return tuple(values) if len(set(values)) > 1 else values[0]


def _window_keys(config: ConfigFile, layers: list[LayerLayout]) -> Metadata:
    """Where nothing says which layers, the architecture's own pattern applies, as for a GGUF."""
    spellings = ("attention_chunk_size", "sliding_window", "sliding_window_size")
    if not any(name in config.fields for name in spellings):
        return {}
    is_off = config.first("use_sliding_window") is False or config.first(*spellings) == -1
    keys: Metadata = {"attention.sliding_window": 0 if is_off else config.number(*spellings)}
    if any(layer.compression for layer in layers):  # each has a window, beside what it compresses
        return keys
    if layer_kinds(config, len(layers)):
        keys["attention.sliding_window_pattern"] = tuple(layer.windowed for layer in layers)
    elif period := config.number("sliding_window_pattern", "_sliding_window_pattern"):
        keys["attention.sliding_window_pattern"] = period
    return keys


def _state_keys(config: ConfigFile, architecture: str, width: int) -> Metadata:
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
