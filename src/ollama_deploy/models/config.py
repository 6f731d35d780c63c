"""Turn a `config.json` into the keys that the model's GGUF file would have."""

import json
from pathlib import Path
from typing import Any

from ollama_deploy.errors import BadInputError
from ollama_deploy.models import config_names as names
from ollama_deploy.models.architectures import ARCHITECTURES, EXPENSIVE_CASE, MAX_LAYERS, Recurrence
from ollama_deploy.models.description import Metadata
from ollama_deploy.tables import letters
from ollama_deploy.units import MIB, format_bytes

_MAX_FILE_BYTES = 16 * MIB  # quantized models list every tensor, which takes a few
_MAX_NUMBER = 2**31
# Where multimodal models keep the settings of their language model.
_NESTS = ("thinker_config", "text_config", "language_config", "llm_config")
_WINDOWED = ("sliding_attention", "chunked_attention", "L")
_RECURRENT = ("linear_attention", "mamba", "conv", "M")
_FEED_FORWARD = ("moe", "mlp", "E", "-")
# llama.cpp expands the latent of these, and caches whole keys and values.
_EXPANDED_LATENT = ("minicpm3", "plm")


class ConfigFile:
    """The language model's settings. A null counts as absent."""

    def __init__(self, source: str, fields: dict[str, Any]) -> None:
        self.source = source
        self.fields = fields

    def __contains__(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def first(self, *names: str) -> Any:
        return next((self.fields[name] for name in names if name in self), None)

    def number(self, *names: str) -> int:
        """The first of these that is set, or 0. Of a per-layer list, the largest."""
        return max(self.numbers(*names), default=0)

    def numbers(self, *names: str) -> list[int]:
        for name in names:
            if name in self:
                found = self.fields[name]
                values = found if isinstance(found, list) else [found]
                return [self._whole(name, value) for value in values]
        return []

    def required(self, *names: str) -> int:
        if value := self.number(*names):
            return value
        raise self.refusal(f"gives no {names[0]} above zero")

    def words(self, *names: str) -> list[str]:
        """A list of names, or the letters of a pattern such as 'LLLG'."""
        found = self.first(*names)
        return list(map(str, found)) if isinstance(found, list | str) else []

    def part(self, *names: str) -> "ConfigFile":
        return self.nested(self.first(*names))

    def nested(self, value: object) -> "ConfigFile":
        return ConfigFile(self.source, value if isinstance(value, dict) else {})

    def refusal(self, problem: str) -> BadInputError:
        return BadInputError(
            f"{self.source} {problem}, so it cannot be sized. "
            "Use the config.json from the root of a language model's repository."
        )

    def _whole(self, name: str, value: Any) -> int:
        if type(value) not in (int, float) or not 0 <= value < _MAX_NUMBER or value % 1:
            raise self.refusal(f"gives {value!r:.40} for {name}, where a count is needed")
        return int(value)


class Blueprint:
    """A model's shape, with no weights to measure."""

    def __init__(self, path: Path) -> None:
        self.source = str(path)
        config = ConfigFile(self.source, _read_object(path))
        for nest in _NESTS:
            if inner := config.part(nest).fields:
                outer = {name: value for name, value in config.fields.items() if name != nest}
                config = config.nested(outer | inner)
        self.architecture = architecture = _architecture(config)
        config = config.nested(names.DEFAULTS.get(architecture, {}) | config.fields)
        keys = {f"{architecture}.{key}": v for key, v in _keys(config, architecture).items()}
        self.metadata: Metadata = {"general.architecture": architecture, **keys}
        self.vocab_size = config.number("vocab_size", "padded_vocab_size")
        self.tied = bool(config.first("tie_word_embeddings"))  # the token table is the output layer
        self.stored_as = _stored_as(config)
        self.multimodal = "vision_config" in config or "audio_config" in config


def _read_object(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    if len(content) > _MAX_FILE_BYTES:
        limit = format_bytes(_MAX_FILE_BYTES)
        raise BadInputError(f"{path} is over {limit}, too large for a config.json. Check the path.")
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        found = "a web page" if content.lstrip().startswith(b"<") else f"not valid JSON ({error})"
        raise BadInputError(
            f"{path} is {found if content.strip() else 'empty'}. Download the raw config.json."
        ) from error
    if not isinstance(fields, dict):
        raise BadInputError(f"{path} holds no JSON object. Name the model's config.json.")
    return fields


def _architecture(config: ConfigFile) -> str:
    model_type = str(config.first("model_type") or "").lower().removesuffix("_text")
    if not model_type:  # as in LlamaForCausalLM
        model_type = next(iter(config.words("architectures")), "unnamed").partition("For")[0]
    spellings = {letters(name): name for name in ARCHITECTURES}
    for architecture, model_types in names.MODEL_TYPES.items():
        spellings |= {letters(name): architecture for name in model_types.split()}
    return spellings.get(letters(model_type), model_type)


def _keys(config: ConfigFile, architecture: str) -> Metadata:
    layers = config.number(*names.LAYERS) or len(config.words(*names.LAYER_KINDS))
    layers = layers or config.required(*names.LAYERS)
    if layers > MAX_LAYERS:
        raise config.refusal(f"claims {layers:,} layers")
    width = config.required(*names.WIDTH)
    kind = ARCHITECTURES.get(architecture, EXPENSIVE_CASE)

    keys: Metadata = {"block_count": layers, "embedding_length": width}
    copied = {key: config.number(*spellings.split()) for key, spellings in names.COPIED.items()}
    keys |= {key: value for key, value in copied.items() if value}
    if "expert_count" not in keys:
        keys = {key: value for key, value in keys.items() if not key.startswith("expert_")}
    if kind.recurrence is not Recurrence.ALL:
        keys |= _attention_keys(config, architecture, layers, width)
        keys |= _window_keys(config, layers)
        keys |= _feed_forward_keys(config, layers)
    if kind.recurrence is not Recurrence.NONE:
        keys |= _state_keys(config, architecture, width)
    return keys


def _stored_as(config: ConfigFile) -> str:
    """The format of the weights beside the file, spelled as --quant would take it."""
    quantization = config.part("quantization_config", "quantization")
    if not quantization.fields:
        dtype = str(config.first("dtype", "torch_dtype"))
        # Engines load 32-bit weights as 16-bit ones.
        return "F16" if dtype in ("float16", "float32") else "BF16"
    method = str(quantization.first("quant_method", "mode") or "affine").lower()
    if method in ("fp8", "mxfp4", "nvfp4"):
        return method
    loaded_as = (bits for bits in (4, 8) if quantization.first(f"load_in_{bits}bit"))
    bits = quantization.first("bits") or next(loaded_as, None)
    for group in quantization.part("config_groups").fields.values():  # compressed-tensors
        bits = config.nested(group).part("weights").first("num_bits")
    if method == "exl3":
        return f"exl3-{bits}"
    return f"{'mlx-' if method == 'affine' else ''}{bits}bit" if bits else method


def _layer_kinds(config: ConfigFile, layers: int) -> list[str]:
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


def _attention_keys(config: ConfigFile, architecture: str, layers: int, width: int) -> Metadata:
    kinds, heads = _layer_kinds(config, layers), config.required(*names.HEADS)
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


def _window_keys(config: ConfigFile, layers: int) -> Metadata:
    """Where nothing says which layers, the architecture's own pattern applies, as for a GGUF."""
    spellings = ("attention_chunk_size", "sliding_window")
    if not any(name in config.fields for name in spellings):
        return {}
    is_off = config.first("use_sliding_window") is False or config.first(*spellings) == -1
    keys: Metadata = {"attention.sliding_window": 0 if is_off else config.number(*spellings)}
    if windowed := tuple(kind in _WINDOWED for kind in _layer_kinds(config, layers)):
        keys["attention.sliding_window_pattern"] = windowed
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


def _feed_forward_keys(config: ConfigFile, layers: int) -> Metadata:
    """Nemotron-H makes each feed-forward block a layer of its own."""
    blocks = [kind in _FEED_FORWARD for kind in _layer_kinds(config, layers)]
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
