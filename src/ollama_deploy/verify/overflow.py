"""Whether a verification failed for want of memory, and how much the server really has.

The answer is in the plan's own terms: what the plan required, less what did not fit. That corrects
a host that reports too much memory and a prediction that was too low alike.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.units import KIB, MIB, format_bytes, parse_bytes
from ollama_deploy.verify import offload
from ollama_deploy.verify.causes import cause_in
from ollama_deploy.verify.evidence import Evidence, ModelEvidence
from ollama_deploy.verify.logs import OUT_OF_MEMORY, Load, read_load
from ollama_deploy.verify.problems import evicted_residents

# A failed allocation shows only that the limit lies between what was allocated and what was asked
# for. Each step goes this far from the first to the second; the last one is the more careful.
STEPS = (1 / 2, 1 / 4)
_SLACK = 0.02  # of the required memory, since layers move whole and the next load may differ
_NOTICEABLE = 0.05  # of a GPU's memory; less than this may be the driver's own
_BUFFERS_SHARE = 0.8  # at least, of what a runner holds; the rest is its code and its heap

_KILLED = re.compile(r"Killed process \d+ \((?:ollama|llama).* anon-rss:(\d+)kB, file-rss:(\d+)kB")
_REFUSED = re.compile(r"more system memory \(([\d.]+ .iB)\) than is available \(([\d.]+ .iB)\)")
_FAILED_BUFFER = re.compile(r"failed to allocate (?:\S+ )?buffer of size (\d+)")
# Once a load has failed, vaguer words count too.
_NO_MEMORY = re.compile(
    rf"(?i){OUT_OF_MEMORY.pattern}|out of device memory|OutOfHostMemory|allocation failed"
    r"|(insufficient|not enough) memory|layout cannot be allocated"
)
_NO_RAM = re.compile(
    r"(?i)OOM killer|oom-kill|bad_alloc|cannot allocate memory|OutOfHostMemory"
    r"|runtime: out of memory|pthread_create failed|ggml_aligned_malloc"
    r"|allocate (CPU|\w+_Host) buffer"
)


class Overflow(NamedTuple):
    model: PlannedModel
    of_gpu: bool  # or else of RAM
    missing_bytes: int
    sign: str  # what was seen, to follow the model's name
    is_the_hosts: bool = False  # the server itself reported less memory, so any model would suffer
    doubt_bytes: int = 0  # of those missing, how many may be there after all

    @property
    def room_bytes(self) -> int:
        return max(int(self._needed_by(self.model) * (1 - _SLACK)) - self.missing_bytes, 0)

    def allowing(self, smallest: Plan) -> "Overflow":
        """With room for the smallest plan, unless that is known to be too much as well."""
        extra_bytes = max(map(self._needed_by, smallest.models)) + MIB - self.room_bytes
        is_possible = 0 < extra_bytes < self.doubt_bytes
        return self._replace(missing_bytes=self.missing_bytes - extra_bytes * is_possible)

    def _needed_by(self, model: PlannedModel) -> int:
        return model.required_bytes * (model.device == "gpu") if self.of_gpu else model.ram_bytes


def find_overflows(deployment: Deployment, evidence: Evidence, step: int = 0) -> Iterator[Overflow]:
    """`step` counts the corrections that this run has made."""
    hardware, models = deployment.platform.hardware, deployment.plan.models
    planned, share = {model.serve_as: model for model in models}, STEPS[min(step, len(STEPS) - 1)]
    # Beside a client's model, a short GPU says nothing of the plan.
    is_alone = all(found.names for found in evidence.loaded)
    for found in (found for found in evidence.models if not found.was_left_to_clients):
        model, overflow = planned[found.serve_as], None
        if found.fill and found.fill.error:  # Some memory is taken only as the context fills.
            log = (*(found.log or ()), *found.fill.log)
            found = found.replace(error=found.fill.error, log=log)
        if model.device == "gpu" and cause_in(found.log or (), hardware.backend):
            continue  # The GPU is lost or at fault, which no smaller plan cures.
        if found.error:
            overflow = _failed(model, found, hardware, share, evidence)
        elif is_alone and offload.is_short_of_room(hardware, model, found):
            overflow = _spilled(model, found, hardware, any(other.resident for other in models))
        if overflow:
            yield overflow
    if not any(found.error for found in evidence.models):
        for name in evicted_residents(deployment, evidence):
            model = planned[name]
            adjustable_bytes = sum(m.total_bytes - m.weights_bytes for m in models if m.resident)
            missing_bytes = int(adjustable_bytes * (1 - share))
            sign = "was unloaded to make room for another model"
            yield Overflow(model, model.device == "gpu", missing_bytes, sign, False, missing_bytes)


def _failed(
    model: PlannedModel,
    found: ModelEvidence,
    hardware: Hardware,
    share: float,
    evidence: Evidence,
) -> Overflow | None:
    kills, text = evidence.oom_kills, "\n".join([found.error or "", *(found.log or ())])
    if refused := _REFUSED.search(text):
        needed_bytes, free_bytes = map(parse_bytes, refused.groups())
        missing_bytes = max(needed_bytes, _planned_bytes(model, of_gpu=False)) - free_bytes
        sign = f"was refused by the server, which found {refused[2]} of RAM free"
        # A host that admits to as little is only busy, which any later survey sees for itself.
        is_overstated = evidence.available_ram_bytes > 2 * free_bytes
        return Overflow(model, False, missing_bytes, sign, is_the_hosts=is_overstated)
    lacked_ram = bool(kills or _NO_RAM.search(text)) or "signal: killed" in str(found.error)
    if not (lacked_ram or _NO_MEMORY.search(text)):
        return None
    of_gpu = model.device == "gpu" and not lacked_ram
    in_ram_too = hardware.unified and not of_gpu
    asked_bytes = model.ram_bytes if in_ram_too else _planned_bytes(model, of_gpu=of_gpu)
    sign = f"ran out of {'GPU memory' if of_gpu else 'RAM'}"
    if failed := _FAILED_BUFFER.findall(text):
        buffers = read_load(found.log or ()).buffers
        got_bytes = sum(b.size_bytes for b in buffers if in_ram_too or b.on_gpu == of_gpu)
        limit_bytes = got_bytes + int(failed[-1])
        sign += f" after it had taken {format_bytes(got_bytes)}"
    elif model.device == "cpu" and (killed := _KILLED.findall("\n".join(kills))):
        limit_bytes = sum(map(int, killed[-1])) * KIB
        got_bytes = int(limit_bytes * _BUFFERS_SHARE)
        sign += f", and was killed when it held {format_bytes(limit_bytes)}"
    else:  # It may have ended anywhere, even among its weights.
        got_bytes, limit_bytes = min(model.weights_bytes, asked_bytes) // 2, asked_bytes
    doubt_bytes = int((limit_bytes - got_bytes) * (1 - share))
    missing_bytes = max(asked_bytes - limit_bytes, 0) + doubt_bytes
    return Overflow(model, of_gpu, missing_bytes, sign, doubt_bytes=doubt_bytes)


def _planned_bytes(model: PlannedModel, *, of_gpu: bool) -> int:
    """Its own buffers in that memory, with no margins."""
    if model.device == "cpu":
        return model.total_bytes
    in_ram_bytes = model.host_weights_bytes + model.offloaded_bytes
    return model.total_bytes - in_ram_bytes if of_gpu else in_ram_bytes


def _spilled(
    model: PlannedModel, found: ModelEvidence, hardware: Hardware, shares_gpus: bool
) -> Overflow:
    load = read_load(found.log or ())
    used = [free for free, n in zip(hardware.usable_gpu_bytes, model.gpu_bytes, strict=True) if n]
    # The runner reports what is free once its own driver context is in place.
    free_bytes = load.free_gpu_bytes + len(used) * hardware.driver_context_bytes
    is_short = load.free_gpu_bytes > 0 and free_bytes < sum(used) * (1 - _NOTICEABLE)
    is_short = is_short and not shares_gpus
    if is_short and not load.gpus:  # With all of it on the CPU, the spill shows no amount.
        missing_bytes = model.required_bytes - free_bytes
    else:
        missing_bytes = _moved_bytes(model, found, load)
    sign = "did not fit the GPU"
    if is_short:
        sign += f", on which the server found {format_bytes(load.free_gpu_bytes)} free"
    return Overflow(model, True, max(missing_bytes, 0), sign, is_the_hosts=is_short)


def _moved_bytes(model: PlannedModel, found: ModelEvidence, load: Load) -> int:
    """What is on the CPU that the plan has on the GPU."""
    if not load.buffers:
        in_ram_bytes = found.running.size - found.running.size_vram if found.running else 0
        return in_ram_bytes - model.offloaded_bytes
    # Counted from the GPU's side, since a mapped buffer's size may take in other tensors.
    weights_bytes = model.gpu_weights_bytes - load.weights_bytes(on_gpu=True)
    caches = (b.size_bytes for b in load.buffers if b.kind in ("KV", "RS") and not b.on_gpu)
    cache_bytes = 0 if model.offload == "layers" else sum(caches)
    return max(weights_bytes, 0) + cache_bytes + load.projector_on_cpu * model.projector_bytes
