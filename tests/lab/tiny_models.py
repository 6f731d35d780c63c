"""Models of two small layers with random weights, for what Ollama does to certain families."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np
from packaging.version import Version

from tests.lab import CURRENT_VERSION
from tests.lab.server.registry import MANIFEST_TYPE, WEIGHTS_TYPE, Registry

_WIDTH = 64
_BLOCKS = 2  # Ollama's own engine takes the 1 in `dense.1` for the number of a block.
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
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
#: Makes a Gemma 3 an embedder, which needs no sense to pass verification, in Ollama's old format.
OLD_FORMAT_EMBEDDER = {"pooling_type": 1, "rope.global.freq_base": 1e6}
# Ollama's own engine, used before 0.30, crashes on an embedder without these two layers.
# A llama.cpp without Ollama's patches refuses a file that has them.
_PROJECTIONS = ("dense.0", "dense.1") if Version(CURRENT_VERSION) < Version("0.30") else ()


def publish_tiny(
    registry: Registry, name: str, architecture: str, keys: Mapping[str, float] | None = None
) -> None:
    """As Hugging Face offers a file: with a template and a `stop`, and with no renderer."""

    def layer(media_type: str, content: bytes) -> dict[str, object]:
        return {"mediaType": media_type, "digest": registry.add_blob(content), "size": len(content)}

    config = {"model_format": "gguf", "model_family": architecture, "file_type": "F32"}
    parameters = {"stop": ["<end>"], "num_thread": 1}
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": layer(
            "application/vnd.docker.container.image.v1+json", json.dumps(config).encode()
        ),
        "layers": [
            layer(WEIGHTS_TYPE, _gemma_shaped(architecture, {**_KEYS, **(keys or {})})),
            layer("application/vnd.ollama.image.template", b"{{ .Prompt }}<end>"),
            layer("application/vnd.ollama.image.params", json.dumps(parameters).encode()),
        ],
    }
    registry.publish(name, manifest)


def _gemma_shaped(architecture: str, keys: Mapping[str, float]) -> bytes:
    shapes = {"token_embd": (len(_TOKENS), _WIDTH), "output_norm": (_WIDTH,)}
    for block in range(_BLOCKS):
        shapes |= {f"blk.{block}.{name}": (_WIDTH,) for name in _NORMS.split()}
        shapes |= {f"blk.{block}.{name}": (_WIDTH, _WIDTH) for name in _MATRICES.split()}
    if "pooling_type" in keys:
        shapes |= dict.fromkeys(_PROJECTIONS, (_WIDTH, _WIDTH))
    random = np.random.default_rng(seed=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        writer = gguf.GGUFWriter(path, architecture)
        for key, value in keys.items():
            add = writer.add_uint32 if isinstance(value, int) else writer.add_float32
            add(f"{architecture}.{key}", value)
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        writer.add_tokenizer_model("llama")
        writer.add_token_list(_TOKENS)
        writer.add_token_scores([0.0] * len(_TOKENS))
        kinds = gguf.TokenType
        writer.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        for name, shape in shapes.items():
            writer.add_tensor(f"{name}.weight", random.normal(0, 0.1, shape).astype(np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path.read_bytes()
