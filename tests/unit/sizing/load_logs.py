"""59 model loads from public llama.cpp and Ollama logs, each beside our estimate of it.

The measurements in memory.jsonl are the work of those who published the logs, and each row links
its `source`, but for two public files on GitHub whose addresses were not recorded. A language model
extracted the figures; nobody ran the loads again. A per-layer list that a log cut short holds the
logged part, which repeats. `inferred` names the settings that a log did not give: a shared
cache shows in the size of the host's mask, and an unknown batch is taken to be the default. Of the
four cards of Qwen3.8 Flash Next, only the least and the most were recorded.
"""

import json
from pathlib import Path
from typing import NamedTuple

from ollama_deploy.models.description import Weights, model_integer
from ollama_deploy.sizing.buffers import (
    KvCache,
    backend_compute_bytes,
    compute_bytes,
    host_compute_bytes,
    offload_compute_bytes,
    split_compute_bytes,
)
from ollama_deploy.sizing.builds import ANY_BUILD
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.units import MIB
from tests.unit.sizing.builders import variant_of

ROWS = [
    json.loads(line) for line in Path(__file__).with_name("memory.jsonl").read_text().splitlines()
]

# Rows whose build allocated what today's does not.
OLD_BUILDS = {
    "nomic-embed-text-v1.5-f16-cuda-c8192-p1-ub512-f16": "gave an encoder a KV cache",
    "deepseek-v3-0324-ud-q2-k-xl-cuda-c16384-p1-ub1024-f16": "stored values beside MLA's latent",
}
COMPUTE_ROWS = [row for row in ROWS if row["gpu_count"]]
LEAN_ROWS = [row for row in ROWS if row.get("lean_build")]
ONE_GPU_ROWS = [row for row in ROWS if row["gpu_count"] == 1 and row["fully_on_gpu"]]


class Comparison(NamedTuple):
    estimated_mib: float
    measured_mib: float

    @property
    def excess(self):
        return self.estimated_mib / self.measured_mib - 1


def cache_and_state(row):
    load = loaded(row)
    state_copies = 0 if row.get("kv_only") else 1 + row.get("n_rs_seq", 0)
    estimated_bytes = load.kv_cache_bytes + state_copies * load.recurrent_state_bytes
    return Comparison(estimated_bytes / MIB, _measured(row, "kv", "recurrent"))


def gpu_compute(row, build=ANY_BUILD):
    """On the card that has the most, or over all cards where only their sum was recorded."""
    cache, each = _cache(row, build), row.get("compute_gpu_each")
    size_bytes = compute_bytes(cache) + backend_compute_bytes(cache, row["backend"].lower())
    size_bytes += split_compute_bytes(cache) if row.get("pipelined") else 0
    size_bytes *= 1 if each else row["gpu_count"]
    if "in_ram" in row:
        weights, whole_layers = loaded(row).model.variant.weights, row["in_ram"] == "layers"
        size_bytes += offload_compute_bytes(cache, weights, whole_layers=whole_layers)
    return Comparison(size_bytes / MIB, max(each) if each else _measured(row, "compute_gpu"))


def host_compute(row, build=ANY_BUILD):
    cache = _cache(row, build)
    size_bytes = host_compute_bytes(cache, split=row.get("pipelined", False))
    if not row["gpu_count"] or row.get("in_ram") == "layers":
        size_bytes += compute_bytes(cache)
    return Comparison(size_bytes / MIB, _measured(row, "compute_host"))


def gpu_total(row):
    load = loaded(row)
    estimated_mib = (load.total_bytes - load.compute_bytes) / MIB + gpu_compute(row).estimated_mib
    return Comparison(
        estimated_mib, _measured(row, "weights_gpu", "kv", "recurrent", "compute_gpu")
    )


def loaded(row, **fields):
    size_bytes = int((row["file_size_mib"] or 0) * MIB)
    layer_bytes = size_bytes // model_integer(row["gguf"], "block_count")
    output_bytes = row["n_vocab"] * model_integer(row["gguf"], "embedding_length") // 2  # at 4 bits
    weights = Weights(
        total_bytes=size_bytes, parameters=1, largest_layer_bytes=max(layer_bytes, output_bytes)
    )
    variant = variant_of(row["gguf"], vocab_size=row["n_vocab"], weights=weights, **fields)
    slots = row["parallel"] or 1
    setting = Setting(
        row["context_total"] // slots,
        slots,
        row["kv_type"],
        row["n_ubatch"],
        row["flash_attention"],
    )
    return SizedModel(variant, Engine("llama.cpp")).load(setting)


def _cache(row, build):
    load = loaded(row)
    setting = load.setting
    if row["kv_unified"]:  # a token is masked against every slot's cells, as if they were one slot
        setting = setting._replace(context=row["context_total"], parallel=1)
    return KvCache(load.model.geometry, setting, build=build)


def _measured(row, *parts):
    return sum(row["measured_mib"][part] or 0 for part in parts)
