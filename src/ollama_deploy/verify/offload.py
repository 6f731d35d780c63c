"""Whether the server found the planned GPU, and put as much of a model on it as planned."""

from collections.abc import Iterator

from ollama_deploy.platforms import is_planned
from ollama_deploy.sizing.hardware import Backend, Hardware
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import MIB, format_bytes
from ollama_deploy.verify.causes import LOST_GPU, cause_at_start, cause_in
from ollama_deploy.verify.evidence import Evidence, RunnerEvidence, Running
from ollama_deploy.verify.logs import EMULATED, Load, libraries_found, read_load

_MAKE_ROOM = "Stop other programs that use the GPU, or lower its `context` or `quant`."
_OVERRIDDEN = (
    "Remove any variable that moves them, such as LLAMA_ARG_OVERRIDE_TENSOR or "
    "LLAMA_ARG_N_CPU_MOE. If there is none, this backend cannot run them: choose another `quant`."
)
_SMALL_TENSORS = 0.01  # the share of the weights, such as norms, that may lie beside the tables
_UNUSED_TENSORS = 0.05  # the share, such as a next-token layer, that may never be loaded


def driver_problems(backend: Backend, evidence: Evidence) -> Iterator[str]:
    if backend == "cpu":
        return
    if evidence.hung_tasks:
        yield (
            f"A load hung the GPU's driver: the kernel logged '{evidence.hung_tasks[-1]}' It is "
            "not tried again. Reboot the host, and lower ollama_max_load or choose a smaller quant."
        )
        return
    found = libraries_found(evidence.start_log)
    if found and backend not in found:
        others = [library for library in found if library != "cpu"]
        did = f"chose {others[0]}" if others else "found no GPU and fell back to the CPU"
        cause = cause_at_start(evidence.start_log, backend)
        yield f"The plan is for {backend}, but Ollama {did}. {cause}"


def placement_problems(
    hardware: Hardware, planned: PlannedModel, found: RunnerEvidence
) -> Iterator[str]:
    """At most one, to follow the model's name.

    No one signal is enough: /api/ps shows full offload when it cannot parse the runner's log.
    """
    running, log = found.running, found.log or ()
    if planned.device == "cpu":
        if running and running.size_vram and found.was_loaded_as(planned.serve_as):
            yield "is on a GPU, but the plan is for the CPU. Run site.yml."
        return
    load = read_load(log)
    if (
        load.held_to_cpu
    ):  # Ollama keeps using such a runner for requests that leave the choice open.
        yield "was loaded on the CPU with num_gpu 0, by a client or an earlier plan. Run site.yml."
    elif wrong := _wrong_device(hardware, load):
        yield wrong
    elif spilled := _spilled(planned, running, load):
        lost = _seems_lost(planned, running, load)
        yield f"{spilled}. {cause_in(log, hardware.backend) or (LOST_GPU if lost else _MAKE_ROOM)}"
    elif found.log is None:
        if not found.holds_gpu:
            yield f"is run by a process that has no GPU open. {LOST_GPU}"
    elif not (load.gpus or load.offloaded_layers):
        yield (
            "cannot be shown to be on the GPU: the server's log has no line on the load. Check "
            "that it logs to the journal; if so, this Ollama is too new, so pin ollama_version."
        )
    elif _lacks_weights(planned, load):
        yield (
            f"has only {format_bytes(load.weights_bytes(on_gpu=True))} of its weights on the GPU, "
            f"where the plan has {format_bytes(planned.gpu_weights_bytes)}. "
            f"{_MAKE_ROOM if load.is_split else _OVERRIDDEN}"
        )
    elif load.projector_on_cpu:
        yield (
            "has its vision projector on the CPU, where an image takes many times as long. "
            f"{cause_in(log, hardware.backend) or _MAKE_ROOM} Before 0.31.2, Ollama does this on "
            "small and integrated GPUs whatever is free, so raise an older ollama_version."
        )


def is_short_of_room(hardware: Hardware, planned: PlannedModel, found: RunnerEvidence) -> bool:
    return any(_MAKE_ROOM in problem for problem in placement_problems(hardware, planned, found))


def _wrong_device(hardware: Hardware, load: Load) -> str | None:
    for device in load.gpus:
        name = load.device_names.get(device)
        if name and EMULATED.search(name):
            return f"is on {name}, which emulates a GPU on the CPU. {LOST_GPU}"
        if not device.lower().startswith(hardware.backend):
            return f"is on {device}, but the plan is for {hardware.backend}. Run site.yml."
    names = [load.device_names[device] for device in load.gpus if device in load.device_names]
    others = [name for name in names if not is_planned(name, hardware)]
    if uuids := {gpu.uuid for gpu in hardware.gpus if gpu.uuid}:
        others += sorted(load.gpu_uuids - uuids)
    if addresses := {gpu.address for gpu in hardware.gpus if gpu.address}:
        used = {load.addresses[device] for device in load.gpus if device in load.addresses}
        others += [f"the GPU at {address}" for address in sorted(used - addresses)]
    if not others:
        return None
    return (
        f"is on {others[0]}, but the plan is for {hardware.name}. Run site.yml. If it stays "
        "there, hide that card from the server with its *_VISIBLE_DEVICES variable."
    )


def _spilled(planned: PlannedModel, running: Running | None, load: Load) -> str | None:
    """A planned split is also held to its weights, by `_lacks_weights`."""
    done, layers = load.offloaded_layers or (0, 0)
    is_whole, by_layers = planned.offload == "none", planned.offload == "layers"
    caches = [buffer for buffer in load.buffers if buffer.kind in ("KV", "RS")]
    if (running and running.size_vram == 0) or (load.buffers and not load.gpus):
        return "fell back to the CPU"
    if is_whole and running and running.size_vram < running.size:
        return f"has {format_bytes(running.size - running.size_vram)} on the CPU"
    if done < (fewest := layers - by_layers * planned.offloaded_layers):
        beside = "" if is_whole else f", where the plan has {fewest}"
        return f"has only {done} of {layers} layers on the GPU{beside}"
    if is_whole and load.overflowing_layers:
        return f"has part of {load.overflowing_layers} layers on the CPU"
    cache_bytes = sum(buffer.size_bytes for buffer in caches if not buffer.on_gpu)
    if cache_bytes and not by_layers:
        return f"has {format_bytes(cache_bytes)} of its cache on the CPU"
    if not (is_whole or load.buffers) and running and running.size_vram < planned.gpu_weights_bytes:
        return (
            f"has only {format_bytes(running.size_vram)} on the GPU, where the plan has "
            f"{format_bytes(planned.gpu_weights_bytes)} of weights alone"
        )
    return None


def _seems_lost(planned: PlannedModel, running: Running | None, load: Load) -> bool:
    """Wholly on the CPU, with no sign of short memory."""
    if (running is None or running.size_vram) and (load.gpus or not load.buffers):
        return False
    return not (load.ran_out_of_memory or 0 < load.free_gpu_bytes < planned.required_bytes)


def _lacks_weights(planned: PlannedModel, load: Load) -> bool:
    """llama.cpp keeps the lookup tables in RAM, and puts every other tensor on its layer's GPU.

    Neither side alone shows that more is in RAM. The GPU also lacks tensors that are never loaded,
    unless the engine filled it, and a mapped buffer's size may take in tensors that are not in RAM.
    """
    expected_bytes = planned.gpu_weights_bytes
    excess_bytes = load.weights_bytes(on_gpu=False) - planned.host_weights_bytes
    excess_bytes -= planned.offloaded_bytes
    missing_bytes = expected_bytes - load.weights_bytes(on_gpu=True)
    if not load.is_split and any(buffer.device.endswith("_Mapped") for buffer in load.weights):
        missing_bytes -= int(_UNUSED_TENSORS * expected_bytes)
    return min(excess_bytes, missing_bytes) > max(_SMALL_TENSORS * expected_bytes, MIB)
