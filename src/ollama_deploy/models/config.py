"""Turn a `config.json` into the keys that the model's GGUF file would have."""

from pathlib import Path

from ollama_deploy.models import config_layers
from ollama_deploy.models import config_names as names
from ollama_deploy.models.architectures import ARCHITECTURES, EXPENSIVE_CASE, MAX_LAYERS, Recurrence
from ollama_deploy.models.config_file import ConfigFile, read_config
from ollama_deploy.models.description import Blueprint, Metadata
from ollama_deploy.tables import letters


def read_blueprint(path: Path) -> Blueprint:
    config = read_config(path)
    architecture = _architecture(config)
    config = config.nested(names.DEFAULTS.get(architecture, {}) | config.fields)
    keys = _keys(config, architecture)
    return Blueprint(
        source=str(path),
        metadata={"general.architecture": architecture}
        | {f"{architecture}.{key}": value for key, value in keys.items()},
        vocab_size=config.number("vocab_size", "padded_vocab_size"),
        tied=bool(config.first("tie_word_embeddings")),
        stored_as=_stored_as(config),
        multimodal="vision_config" in config or "audio_config" in config,
    )


def _architecture(config: ConfigFile) -> str:
    model_type = str(config.first("model_type") or "").lower().removesuffix("_text")
    if not model_type:  # as in LlamaForCausalLM
        model_type = next(iter(config.words("architectures")), "unnamed").partition("For")[0]
    known = {name: name for name in ARCHITECTURES} | names.ARCHITECTURE_OF_TYPE
    spellings = {letters(name): architecture for name, architecture in known.items()}
    return spellings.get(letters(model_type), model_type)


def _keys(config: ConfigFile, architecture: str) -> Metadata:
    layers = config.number(*names.LAYERS) or len(config.words(*names.LAYER_KINDS))
    layers = layers or config.required(*names.LAYERS)
    if layers > MAX_LAYERS:
        raise config.refusal(f"claims {layers:,} layers")
    width = config.required(*names.WIDTH)
    kind = ARCHITECTURES.get(architecture, EXPENSIVE_CASE)

    keys: Metadata = {"block_count": layers, "embedding_length": width}
    keys |= {key: n for key, spellings in names.COPIED.items() if (n := config.number(*spellings))}
    if "expert_count" not in keys:
        keys = {key: value for key, value in keys.items() if not key.startswith("expert_")}
    if kind.recurrence is not Recurrence.ALL:
        keys |= config_layers.attention_keys(config, architecture, layers, width)
        keys |= config_layers.window_keys(config, layers)
        keys |= config_layers.feed_forward_keys(config, layers)
    if kind.recurrence is not Recurrence.NONE:
        keys |= config_layers.state_keys(config, architecture, width)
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
