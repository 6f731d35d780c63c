"""Read what Ollama logs of its GPUs and of a load, in both generations of its engine."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ollama_deploy.units import GIB, KIB, MIB

_UNITS = {"B": 1, "KiB": KIB, "MiB": MIB, "GiB": GIB}
_LAYERS = re.compile(r"offloaded (\d+)/(\d+) layers to GPU")
_BUFFER = re.compile(
    r"(\w+):\s+(\S+)\s+(model|KV|RS|compute|output) buffer size\s*=\s*([\d.]+) MiB"
)
_OLLAMA_BUFFER = re.compile(
    r'msg="(model weights|kv cache|compute graph)" device=(\S+) size="([\d.]+) (\w+)"'
)
_KINDS = {"model weights": "model", "kv cache": "KV", "compute graph": "compute"}
_DEVICE_NAME = re.compile(r"using device (\w+) \((.*?)\)(?: \([^()]*\))? - (\d+) MiB free")
_ADDRESS = re.compile(r"using device (\w+) .*\((\w{4}:\w\w:\w\w\.\d)\) - ")
# How a backend lists its devices as it starts. The Go engine names them nowhere else.
_LISTED_DEVICES = {
    "CUDA": re.compile(r"Device (\d+): (.+?), compute capability"),
    "ROCm": re.compile(r"Device (\d+): (.+?, gfx\w+)"),
    "Vulkan": re.compile(r"ggml_vulkan: (\d+) = (.+?) \| uma"),
}
_OLLAMA_FREE = re.compile(r'msg="gpu memory" id=(\S+) .* free="([\d.]+) (\w+)"')
# A row of the table that follows a dry run: the total, then weights, context and compute, in MiB.
_BREAKDOWN = re.compile(r"memory_breakdown.*\d+ = +(\d+) \+ +\d+ \+ +\d+[ )]")
_DRAFTS = re.compile(r"speculative decoding context initialized|adding speculative impl.* 'draft")
_CANNOT_DRAFT = re.compile(r".*(?:failed to init.* speculative|speculative.* not supported).*")
OUT_OF_MEMORY = re.compile(r"out of memory|OutOfDeviceMemory|failed to allocate|[aA]lloc failed")
EMULATED = re.compile("llvmpipe|SwiftShader")


class Buffer(NamedTuple):
    device: str
    kind: str
    size_bytes: int

    @property
    def on_gpu(self) -> bool:
        return not (self.device.startswith(("CPU", "BLAS")) or self.device.endswith("_Host"))


class Load(NamedTuple):
    """None where the log does not say."""

    slots: int | None
    cache_type: str | None
    offloaded_layers: tuple[int, int] | None
    overflowing_layers: int  # counted as offloaded, with some of their weights on the CPU
    buffers: tuple[Buffer, ...]
    weights: tuple[Buffer, ...]  # of the model itself, without its draft
    device_names: dict[str, str]  # by the buffers' word for each, such as CUDA0
    addresses: dict[str, str]  # likewise, on the PCI bus
    gpu_uuids: set[str]  # of the NVIDIA cards that were given layers, before 0.30
    free_gpu_bytes: int  # before the load; 0 if the log does not say
    ran_out_of_memory: bool
    projector_on_cpu: bool
    held_to_cpu: bool  # by `num_gpu 0`; only llama-server's command line shows it
    asked_draft_tokens: int | None  # on llama-server's command line
    drafts: bool  # the runner says that it has set that up
    draft_failure: str | None

    @property
    def gpus(self) -> list[str]:
        return sorted({buffer.device for buffer in self.buffers if buffer.on_gpu})

    @property
    def is_split(self) -> bool:
        """The engine found too little room on the GPU for all of it."""
        done, layers = self.offloaded_layers or (0, 0)
        return done < layers or self.overflowing_layers > 0

    def weights_bytes(self, *, on_gpu: bool) -> int:
        return sum(buffer.size_bytes for buffer in self.weights if buffer.on_gpu == on_gpu)

    def size_bytes(self, *kinds: str) -> int:
        return sum(b.size_bytes for b in self.buffers if not kinds or b.kind in kinds)


class _Model(NamedTuple):
    """One pass of llama.cpp over a model file."""

    layers: tuple[int, int] | None
    buffers: dict[Hashable, Buffer]

    def is_dry_run(self) -> bool:
        return not any(b.kind == "model" and b.size_bytes for b in self.buffers.values())


def libraries_found(start_log: Sequence[str]) -> list[str]:
    """Each device's backend, in lower case. llvmpipe emulates a GPU, so it counts as `cpu`."""
    found = re.findall(r'msg="inference compute".* library=(\S+)(.*)', "\n".join(start_log))
    return ["cpu" if EMULATED.search(rest) else library.lower() for library, rest in found]


def read_load(log: Sequence[str]) -> Load:
    # A load that is retried starts another runner, and only the last one counts.
    text = re.split(r'(?=msg="starting llama-server")', "\n".join(log))[-1]
    slots = _last(r" -np (\d+)|Operation:commit .*?Parallel:(\d+)", text)
    overflowing = dict(re.findall(r"- (.+?):\s+\d+ layers \(\s*(\d+) overflowing\)", text))
    models = [model for model in _llama_models(text) if not model.is_dry_run()]
    if models:
        models[0] = _without_overlap(models[0], _dry_run_weights_bytes(text))
    buffers = [buffer for model in models for buffer in model.buffers.values()]
    # A draft model that fits must not hide a main one that does not.
    layers = [model.layers for model in models if model.layers] or _layer_counts(text)[-1:]
    own_buffers = list(models[0].buffers.values()) if models else _ollama_buffers(text)
    projector = _last(r"CLIP using (\w+) backend", text)
    draft_tokens = int(_last(r"--spec-draft-n-max (\d+)", text) or 0)
    draft_failure = _CANNOT_DRAFT.search(text)
    return Load(
        slots=int(slots) if slots else None,
        cache_type=_cache_type(text),
        offloaded_layers=max(layers, key=lambda pair: pair[1] - pair[0], default=None),
        overflowing_layers=sum(map(int, overflowing.values())),
        buffers=tuple(buffers or own_buffers),
        weights=tuple(buffer for buffer in own_buffers if buffer.kind == "model"),
        device_names=_device_names(text),
        addresses=dict(_ADDRESS.findall(text)),
        gpu_uuids=set(re.findall(r"ID:(GPU-[\w-]+)", _last("Operation:commit (.*)", text) or "")),
        free_gpu_bytes=_free_gpu_bytes(text),
        ran_out_of_memory=bool(OUT_OF_MEMORY.search(text)),
        projector_on_cpu=projector == "CPU" or "--no-mmproj-offload" in text,
        held_to_cpu=bool(re.search(r" -ngl 0\b", text)),
        asked_draft_tokens=draft_tokens if "starting llama-server" in text else None,
        drafts=bool(_DRAFTS.search(text)) and not draft_failure,
        draft_failure=draft_failure[0].strip() if draft_failure else None,
    )


def _dry_run_weights_bytes(text: str) -> int:
    """At most this much is loaded, wherever it goes. Zero if there was no dry run."""
    _, first_table, *_ = [*text.split("memory breakdown [MiB]"), ""]
    return sum(int(mebibytes) + 1 for mebibytes in _BREAKDOWN.findall(first_table)) * MIB


def _without_overlap(model: _Model, weights_bytes: int) -> _Model:
    """Some builds give a mapped buffer's size as the stretch of the file from its first tensor to
    its last, which takes in those that went to the GPU."""
    weights = {key: buffer for key, buffer in model.buffers.items() if buffer.kind == "model"}
    excess_bytes = sum(buffer.size_bytes for buffer in weights.values()) - weights_bytes
    mapped = [key for key, buffer in weights.items() if buffer.device == "CPU_Mapped"]
    if not (weights_bytes and excess_bytes > 0 and len(mapped) == 1):
        return model
    size_bytes = max(weights[mapped[0]].size_bytes - excess_bytes, 0)
    trimmed = {mapped[0]: weights[mapped[0]]._replace(size_bytes=size_bytes)}
    return model._replace(buffers=model.buffers | trimmed)


def _device_names(text: str) -> dict[str, str]:
    listed = {
        f"{library}{number}": name
        for library, pattern in _LISTED_DEVICES.items()
        for number, name in pattern.findall(text)
    }
    return listed | {device: name for device, name, _ in _DEVICE_NAME.findall(text)}


def _free_gpu_bytes(text: str) -> int:
    """The runner's own figures, or else the scheduler's, which may be stale."""
    free = {device: int(mebibytes) * MIB for device, _, mebibytes in _DEVICE_NAME.findall(text)}
    told = {gpu: int(float(size) * _UNITS[unit]) for gpu, size, unit in _OLLAMA_FREE.findall(text)}
    return sum((free or told).values())


def _last(pattern: str, text: str) -> str | None:
    found = re.findall(pattern, text)
    return "".join(found[-1]) if found else None


def _cache_type(text: str) -> str | None:
    """What was allocated, or else what the runner was asked for."""
    if allocated := re.search(r"llama_kv_cache\w*: size .* K \((\w+)\)", text):
        return allocated[1]
    asked = _last(r"--cache-type-k (\w+)|Operation:commit .*?KvCacheType:(\w*)", text)
    return "f16" if asked == "" else asked


def _layer_counts(text: str) -> list[tuple[int, int]]:
    return [(int(done), int(total)) for done, total in _LAYERS.findall(text)]


def _llama_models(text: str) -> list[_Model]:
    """The log holds dry runs, then the model, then any draft model."""
    models: list[_Model] = []
    layers, previous_kind, context = None, None, 0
    for number, line in enumerate(text.splitlines()):
        if counts := _layer_counts(line):
            layers, previous_kind = counts[0], None
        elif found := _BUFFER.search(line):
            component, device, kind, mebibytes = found.groups()
            if not models or (kind == "model" and previous_kind != "model"):
                models.append(_Model(layers, {}))
            if kind == "output":  # A context begins, with compute buffers of its own.
                context += 1
            # Reserving a compute buffer again replaces it.
            key = (context, component, device) if kind == "compute" else number
            models[-1].buffers[key] = Buffer(device, kind, round(float(mebibytes) * MIB))
            previous_kind = kind
    return models


def _ollama_buffers(text: str) -> list[Buffer]:
    """The Go engine, before 0.30, logs its own figures, rounded to a tenth of the unit."""
    sizes = {
        (device, _KINDS[kind]): round(float(size) * _UNITS[unit])
        for kind, device, size, unit in _OLLAMA_BUFFER.findall(text)
    }
    return [Buffer(device, kind, size) for (device, kind), size in sizes.items()]
