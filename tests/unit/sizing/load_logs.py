"""48 model loads from public llama.cpp and Ollama logs, each beside our estimate of it.

The measurements in memory.jsonl are the work of those who published the logs, and each row links
its `source`. A language model extracted the figures; nobody ran the loads again. A per-layer list
that a log cut short holds the logged part, which repeats.
"""

import json
from pathlib import Path
from typing import NamedTuple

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
CURRENT_ROWS = [row for row in ROWS if row["id"] not in OLD_BUILDS]
ONE_GPU_ROWS = [row for row in CURRENT_ROWS if row["gpu_count"] == 1 and row["fully_on_gpu"]]


class Comparison(NamedTuple):
    estimated_mib: float
    measured_mib: float

    @property
    def excess(self):
        return self.estimated_mib / self.measured_mib - 1


def cache_and_state(row):
    load = _load(row)
    estimated_bytes = load.kv_cache_bytes + load.recurrent_state_bytes
    return Comparison(estimated_bytes / MIB, _measured(row, "kv", "recurrent"))


def gpu_total(row):
    measured_mib = _measured(row, "weights_gpu", "kv", "recurrent", "compute_gpu")
    return Comparison(_load(row).total_bytes / MIB, measured_mib)


def _measured(row, *parts):
    return sum(row["measured_mib"][part] or 0 for part in parts)


def _load(row):
    size_bytes = int(row["file_size_mib"] * MIB)
    variant = variant_of(row["gguf"], size_bytes, vocab_size=row["n_vocab"])
    slots = row["parallel"] or 1
    setting = Setting(
        row["context_total"] // slots,
        slots,
        row["kv_type"],
        row["n_ubatch"],
        row["flash_attention"],
    )
    return SizedModel(variant, Engine("llama.cpp")).load(setting)
