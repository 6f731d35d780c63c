"""GGUF files for tests, written by llama.cpp's own `gguf` package."""

import tempfile
from functools import cache
from pathlib import Path

import gguf
import numpy as np

WIDTH = 256
_TYPES = {"Q3_K_M": "Q3_K", "Q4_K_S": "Q4_K", "Q4_K_M": "Q4_K", "Q5_K_M": "Q5_K"}


def write_gguf(
    path, quant="Q4_K_M", *, layers=2, tokens=16, merges=0, labelled=True, keys=None, more=()
):
    """A small llama with tensor data. `keys` come after the tokenizer, as in Ollama's files."""
    keys = dict(keys or {})
    writer = gguf.GGUFWriter(path, keys.pop("general.architecture", "llama"))
    writer.add_block_count(layers)
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_head_count(4)
    if labelled:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
    if tokens:
        writer.add_token_list([f"tok{number}" for number in range(tokens)])
        writer.add_token_types([1] * tokens)
    if merges:
        writer.add_token_merges([f"m{number % 9973} n{number % 97}" for number in range(merges)])
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))

    kind = gguf.GGMLQuantizationType[_TYPES.get(quant, quant)]
    row_bytes = gguf.quant_shape_to_byte_shape((WIDTH,), kind)[0]
    for name in ("token_embd", *(f"blk.{layer}.attn_q" for layer in range(layers)), *more):
        writer.add_tensor(f"{name}.weight", np.ones((16, row_bytes), np.uint8), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def gguf_bytes(quant="Q4_K_M", **options):
    with tempfile.TemporaryDirectory() as directory:
        return write_gguf(Path(directory) / "model.gguf", quant, **options).read_bytes()


@cache
def weights_of(model, quant):
    """Files with the same shape, and a digest of their own for each model."""
    return gguf_bytes(quant, keys={"general.name": model})


def write_projector(path, *, width=WIDTH, name=None):
    """With the keys that llama.cpp's converter gives one, for a model of this width."""
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_type("mmproj")
    if name:
        writer.add_name(name)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_block_count(1)
    writer.add_vision_projection_dim(width)
    writer.add_tensor("v.blk.0.attn_q.weight", np.ones((16, 64), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)
