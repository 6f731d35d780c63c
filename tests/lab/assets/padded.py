"""The lab's release and chat model, padded to the sizes of real ones, for the benchmark."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import gguf
import numpy as np

from tests.lab.assets import archives
from tests.lab.assets.archives import ARCHIVE, STAND_IN_ROCM
from tests.lab.assets.models import model_store
from tests.lab.assets.releases import CURRENT_VERSION, real_release
from tests.lab.cache import cached_directory
from tests.lab.commands import run

PADDED_TAG = "smol:padded-q4_K_M"
PADDING = "lib/ollama/PADDING"

_SOURCE_TAG = "smol:135m-instruct-q4_K_M"
_FEED_FORWARD = re.compile(r"(blk\.\d+\.ffn_(?:gate|up|down))\.weight")
_CHUNK_BYTES = 2**20


def padded_release(size_bytes: int) -> Path:
    """The release under test, with a file of random bytes that brings its archive to this size."""
    source = real_release(CURRENT_VERSION)
    missing_bytes = size_bytes - (source / ARCHIVE).stat().st_size
    if missing_bytes <= 0:
        return source

    def build(output: Path, scratch: Path) -> None:
        (scratch / PADDING).parent.mkdir(parents=True)
        with (scratch / PADDING).open("wb") as padding:
            for offset in range(0, missing_bytes, _CHUNK_BYTES):
                padding.write(os.urandom(min(_CHUNK_BYTES, missing_bytes - offset)))
        tar = scratch / "release.tar"
        run("zstd", "--decompress", (source / ARCHIVE).resolve(), "-o", tar)
        run("tar", "--owner=0", "--group=0", "--remove-files", "-rf", tar, "-C", scratch, PADDING)
        run("zstd", tar, "-o", output / ARCHIVE)
        archives.complete(output)

    recipe = (source.name, size_bytes, PADDING, STAND_IN_ROCM)
    return cached_directory("padded-release", recipe, build)


def padded_store(size_bytes: int) -> Path:
    """A model store that holds `PADDED_TAG`, whose weights are about this size."""
    source = model_store()

    def build(output: Path, scratch: Path) -> None:
        (manifest_file,) = source.glob(f"manifests/*/library/{_SOURCE_TAG.replace(':', '/')}")
        manifest = json.loads(manifest_file.read_text())
        weights, *others = manifest["layers"]
        (output / "blobs").mkdir()
        for layer in (manifest["config"], *others):
            shutil.copy(_blob(source, layer["digest"]), output / "blobs")

        padded = scratch / "padded.gguf"
        _write_with_experts(_blob(source, weights["digest"]), padded, size_bytes)
        with padded.open("rb") as file:
            weights["digest"] = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        weights["size"] = padded.stat().st_size
        padded.rename(_blob(output, weights["digest"]))

        target = output / "manifests/lab/library" / PADDED_TAG.replace(":", "/")
        target.parent.mkdir(parents=True)
        target.write_text(json.dumps(manifest))

    recipe = (source.name, _SOURCE_TAG, PADDED_TAG, size_bytes, _FEED_FORWARD.pattern)
    return cached_directory("padded-model", recipe, build)


def _blob(store: Path, digest: str) -> Path:
    return store / "blobs" / digest.replace(":", "-")


def _write_with_experts(source: Path, target: Path, size_bytes: int) -> None:
    """Make a mixture of experts, each a copy of the model's own feed-forward layers.

    A token uses one expert, so the model answers and computes like the small one. Unlike bytes
    added after the last tensor, the copies are counted by the planner and loaded by the engine.
    """
    reader = gguf.GGUFReader(source)
    expert_bytes = sum(t.n_bytes for t in reader.tensors if _FEED_FORWARD.fullmatch(t.name))
    experts = max(1 + round((size_bytes - source.stat().st_size) / expert_bytes), 2)

    writer = gguf.GGUFWriter(target, "llama")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture", "general.parameter_count")):
            writer.add_key_value(key, field.contents(), *field.types)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(1)

    contents: list[list[np.ndarray]] = []

    def add(name: str, shape: tuple[int, ...], kind: int, parts: list[np.ndarray]) -> None:
        writer.add_tensor_info(name, shape, parts[0].dtype, sum(p.nbytes for p in parts), kind)
        contents.append(parts)

    for tensor in reader.tensors:
        data, kind = tensor.data, tensor.tensor_type
        if match := _FEED_FORWARD.fullmatch(tensor.name):
            add(f"{match[1]}_exps.weight", (experts, *data.shape), kind, [data] * experts)
        else:
            add(tensor.name, data.shape, kind, [data])
    router = np.zeros((experts, reader.fields["llama.embedding_length"].contents()), np.float32)
    for block in range(reader.fields["llama.block_count"].contents()):
        add(
            f"blk.{block}.ffn_gate_inp.weight",
            router.shape,
            gguf.GGMLQuantizationType.F32,
            [router],
        )

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    # The library would want each tensor whole in memory.
    with target.open("ab") as file:
        for parts in contents:
            writer.write_padding(file, file.tell())
            file.writelines(part.data for part in parts)
        writer.write_padding(file, file.tell())
