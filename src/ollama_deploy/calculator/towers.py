"""The size of the encoders that let a model see and hear, from its configuration."""

from ollama_deploy.models.config_file import ConfigFile

TOWERS = ("vision_config", "audio_config")
_LAYERS = (
    "num_hidden_layers depth layers vt_num_hidden_layers encoder_layers conf_num_hidden_layers"
)
_WIDTH = "embed_dim vt_hidden_size d_model width hidden_size"
_INNER = "intermediate_size vt_intermediate_size encoder_ffn_dim"
_GATED = ("gemma4_vision", "pixtral")  # and any that uses SiLU
_POSITIONS = 4096  # as in SigLIP at 896 pixels
_CONFORMER_SQUARES = 24  # two feed-forward blocks, attention and a convolution, in squared widths


def tower_parameters(tower: ConfigFile, text_width: int) -> int:
    """Of a stack of transformer layers and its projector, or 0 for any other kind of tower."""
    layers, width = tower.number(*_LAYERS.split()), tower.number(*_WIDTH.split())
    ratio = tower.first("mlp_ratio")
    ratio = ratio if isinstance(ratio, int | float) and 0 < ratio < 64 else 4
    inner = tower.number(*_INNER.split()) or round(ratio * width)
    is_glm = str(tower.first("model_type")).startswith("glm")  # whose `inner` is its projector's
    merger, inner = (3 * inner * text_width, text_width) if is_glm else (0, inner)
    is_gated = tower.first("model_type") in _GATED or tower.first("hidden_act") == "silu"
    layer = 4 * width**2 + (3 if is_gated else 2) * width * inner
    if tower.first("conv_kernel_size", "conf_conv_kernel_size"):
        layer = _CONFORMER_SQUARES * width**2
    # Projectors vary. The usual one joins neighbouring patches, and has two layers.
    joined = width * (tower.number("spatial_merge_size", "merge_kernel_size") or 2) ** 2
    projectors = 1 + len(tower.items("deepstack_visual_indexes"))
    patch = 3 * tower.number("patch_size") ** 2 * (tower.number("temporal_patch_size") or 1)
    ends = width * (patch + _POSITIONS) + projectors * joined * (joined + text_width) + merger
    return layers and layers * layer + ends
