"""Models of a few small layers with random weights, for what Ollama does to certain families."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from packaging.version import Version

from tests.lab import CURRENT_VERSION
from tests.lab.cache import cached_directory
from tests.lab.server.registry import MANIFEST_TYPE, WEIGHTS_TYPE, Registry

Shapes = dict[str, tuple[int, ...]]

_WIDTH = 64
_BLOCKS = 2  # Ollama's own engine takes the 1 in `dense.1` for the number of a block.
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
_TOKENS += ["▁Paris", "▁paris"]  # All that a model with an output layer of its own ever says.
_NORMS = "attn_norm attn_q_norm attn_k_norm post_attention_norm ffn_norm post_ffw_norm"
_MATRICES = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"
_KEYS = {
    "block_count": _BLOCKS,
    "context_length": 2048,
    "embedding_length": _WIDTH,
    "feed_forward_length": _WIDTH,
    "attention.head_count": 1,
    "attention.head_count_kv": 1,
    "attention.key_length": _WIDTH,
    "attention.value_length": _WIDTH,
    "attention.sliding_window": 512,
    "attention.layer_norm_rms_epsilon": 1e-6,
}
_DRAFTING_KEYS = {
    **{key: value for key, value in _KEYS.items() if key != "attention.sliding_window"},
    **{"block_count": 3, "nextn_predict_layers": 1, "full_attention_interval": 2},
    **{"rope.dimension_count": _WIDTH, "rope.dimension_sections": [11, 11, 10, 0]},
    **{"ssm.inner_size": _WIDTH, "ssm.state_size": _WIDTH, "ssm.conv_kernel": 4},
    **{"ssm.group_count": 1, "ssm.time_step_rank": 1},
}
_EXPERT_KEYS = {
    **{key: value for key, value in _KEYS.items() if key != "attention.sliding_window"},
    **{"block_count": 24, "feed_forward_length": 1344, "expert_count": 64, "expert_used_count": 2},
}
#: Makes a Gemma 3 an embedder, which needs no sense to pass verification, in Ollama's old format.
OLD_FORMAT_EMBEDDER = {"pooling_type": 1, "rope.global.freq_base": 1e6}
# Ollama's own engine, used before 0.30, crashes on an embedder without these two layers.
# A llama.cpp without Ollama's patches refuses a file that has them.
_PROJECTIONS = ("dense.0", "dense.1") if Version(CURRENT_VERSION) < Version("0.30") else ()


def publish_tiny(
    registry: Registry, name: str, architecture: str, keys: Mapping[str, Any] | None = None
) -> None:
    keys = {**_KEYS, **(keys or {})}
    _publish(registry, name, architecture, _contents(architecture, keys, _gemma_shapes(keys)))


def publish_drafting(registry: Registry, name: str, **parameters: int) -> None:
    """A Qwen3.5 with a multi-token head, which llama.cpp really drafts with."""
    _publish(registry, name, "qwen35", drafting_model(), **parameters)


def publish_old_qwen35(registry: Registry, name: str) -> None:
    """With a key that marks Ollama's old format, as in its library's files, so 0.40 converts it."""
    keys = _DRAFTING_KEYS | {"image_token_id": 0}
    _publish(registry, name, "qwen35", _contents("qwen35", keys, _drafting_shapes()))


def publish_quick(registry: Registry, name: str) -> None:
    """A Llama that every release loads at once, and that passes verification."""
    keys = {key: value for key, value in _KEYS.items() if key != "attention.sliding_window"}
    unused = ("q_norm", "k_norm", "post_")
    shapes = {
        n: shape for n, shape in _gemma_shapes(keys).items() if not any(u in n for u in unused)
    }
    shapes["output.weight"] = shapes["token_embd.weight"]
    _publish(registry, name, "llama", _contents("llama", keys, shapes))


def publish_experts(registry: Registry, name: str) -> None:
    _publish(registry, name, "llama", experts_model().read_bytes())


def drafting_model() -> bytes:
    return _contents("qwen35", _DRAFTING_KEYS, _drafting_shapes())


def experts_model() -> Path:
    """1.6 GB, nearly all of it experts. A token uses so little that a simulated GPU keeps up."""
    recipe = ("llama", _EXPERT_KEYS, _expert_shapes())

    def build(output: Path, _scratch: Path) -> None:
        _write(output / "model.gguf", *recipe)

    return cached_directory("experts-model", (recipe, _TOKENS), build) / "model.gguf"


def _publish(
    registry: Registry, name: str, architecture: str, weights: bytes, **more_parameters: int
) -> None:
    """As Hugging Face offers a file: with a template and a `stop`, and with no renderer."""

    def layer(media_type: str, content: bytes) -> dict[str, object]:
        return {"mediaType": media_type, "digest": registry.add_blob(content), "size": len(content)}

    config = {"model_format": "gguf", "model_family": architecture, "file_type": "F32"}
    parameters = {"stop": ["<end>"], "num_thread": 1, **more_parameters}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": layer(
            "application/vnd.docker.container.image.v1+json", json.dumps(config).encode()
        ),
        "layers": [
            layer(WEIGHTS_TYPE, weights),
            layer("application/vnd.ollama.image.template", b"{{ .Prompt }}<end>"),
            layer("application/vnd.ollama.image.params", json.dumps(parameters).encode()),
        ],
    }
    registry.publish(name, manifest)


def _gemma_shapes(keys: Mapping[str, Any]) -> Shapes:
    shapes = {"token_embd": (len(_TOKENS), _WIDTH), "output_norm": (_WIDTH,)}
    for block in range(_BLOCKS):
        shapes |= {f"blk.{block}.{name}": (_WIDTH,) for name in _NORMS.split()}
        shapes |= {f"blk.{block}.{name}": (_WIDTH, _WIDTH) for name in _MATRICES.split()}
    if "pooling_type" in keys:
        shapes |= dict.fromkeys(_PROJECTIONS, (_WIDTH, _WIDTH))
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _drafting_shapes() -> Shapes:
    """Block 0 is recurrent, block 1 attends, and block 2 is the head."""
    vector, square, mixed = (_WIDTH,), (_WIDTH, _WIDTH), 3 * _WIDTH
    each = dict.fromkeys(("attn_norm", "post_attention_norm"), vector)
    each |= dict.fromkeys(("ffn_gate", "ffn_up", "ffn_down"), square)
    recurrent = {"attn_qkv": (mixed, _WIDTH), "attn_gate": square, "ssm_conv1d": (mixed, 4)}
    recurrent |= {"ssm_alpha": (1, _WIDTH), "ssm_beta": (1, _WIDTH)}
    recurrent |= {"ssm_norm": vector, "ssm_out": square}
    attending = {"attn_q": (2 * _WIDTH, _WIDTH), "attn_q_norm": vector, "attn_k_norm": vector}
    attending |= dict.fromkeys(("attn_k", "attn_v", "attn_output"), square)
    head = {"nextn.eh_proj": (_WIDTH, 2 * _WIDTH), "nextn.enorm": vector, "nextn.hnorm": vector}
    shapes = dict.fromkeys(("token_embd", "output"), (len(_TOKENS), _WIDTH))
    shapes["output_norm"] = vector
    for block, own in enumerate((recurrent, attending, attending | head)):
        shapes |= {f"blk.{block}.{name}": shape for name, shape in (each | own).items()}
    unusual = {"blk.0.ssm_dt.bias": (1,), "blk.0.ssm_a": (1,)}
    return {f"{name}.weight": shape for name, shape in shapes.items()} | unusual


def _expert_shapes() -> Shapes:
    experts, inner = _EXPERT_KEYS["expert_count"], _EXPERT_KEYS["feed_forward_length"]
    each = {"attn_norm": (_WIDTH,), "ffn_norm": (_WIDTH,), "ffn_gate_inp": (experts, _WIDTH)}
    each |= dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (_WIDTH, _WIDTH))
    each |= dict.fromkeys(("ffn_gate_exps", "ffn_up_exps"), (experts, inner, _WIDTH))
    each["ffn_down_exps"] = (experts, _WIDTH, inner)
    shapes = dict.fromkeys(("token_embd", "output"), (len(_TOKENS), _WIDTH))
    shapes["output_norm"] = (_WIDTH,)
    for block in range(_EXPERT_KEYS["block_count"]):
        shapes |= {f"blk.{block}.{name}": shape for name, shape in each.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _contents(architecture: str, keys: Mapping[str, Any], shapes: Shapes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder, "model.gguf"), architecture, keys, shapes)
        return path.read_bytes()


def _write(path: Path, architecture: str, keys: Mapping[str, Any], shapes: Shapes) -> None:
    writer = gguf.GGUFWriter(path, architecture)
    add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for key, value in keys.items():
        if key == "chat_template":
            writer.add_chat_template(value)
        else:
            add[type(value)](f"{architecture}.{key}", value)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_TOKENS)
    writer.add_token_scores([0.0] * len(_TOKENS))
    kinds = gguf.TokenType
    special = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL]
    writer.add_token_types([*special, *[kinds.BYTE] * 256, kinds.NORMAL, kinds.NORMAL])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    random = np.random.default_rng(seed=1)
    for name, shape in shapes.items():
        # Experts are copies of one another, which is quicker to make.
        values = np.broadcast_to(random.normal(0, 0.1, shape[-2:]).astype(np.float32), shape)
        if name == "output.weight":  # One of the last two tokens always scores above zero.
            values = np.vstack([np.zeros_like(values[2:]), values[0], -values[0]])
        writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
