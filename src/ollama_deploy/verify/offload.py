"""Whether the server found the planned GPU, and put all of a model on it."""

from collections.abc import Iterator, Sequence

from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.units import format_bytes
from ollama_deploy.verify.evidence import Evidence, Running
from ollama_deploy.verify.logs import libraries_found, read_load

_FABRIC = (
    "start a Fabric Manager of the driver's own version; on a rented VM, only the provider may be "
    "able to."
)
_HIDDEN = "A *_VISIBLE_DEVICES or HSA_OVERRIDE_GFX_VERSION variable may hide the GPU: remove it."
_DROPPED = "It dropped the integrated GPU, for want of OLLAMA_IGPU_ENABLE=1. Run site.yml."
# What the log says when a GPU is lost, and what to do about it. Each backend has its own signs: a
# healthy CUDA server also logs that Vulkan is off, or that it dropped an integrated GPU.
_CAUSES = {
    "cuda": {
        "NVIDIA driver too old": (
            "The NVIDIA driver is too old. Install 580, or set ollama_install_driver."
        ),
        "system not yet initialized": f"CUDA's fabric is not ready: {_FABRIC}",
    },
    "rocm": {
        "dropping integrated GPU": _DROPPED,
        "no rocblas support": "This release's ROCm lacks this GPU. Set ollama_backend: vulkan.",
        "user overrode visible devices": _HIDDEN,
    },
    "vulkan": {
        "dropping integrated GPU": _DROPPED,
        "ErrorDeviceLost": (
            "The GPU was reset, most often because a job outlasted amdgpu.lockup_timeout. If the "
            "plan notes that a reboot is due, reboot. Otherwise lower its `context`."
        ),
        "Vulkan support disabled": "This release needs OLLAMA_VULKAN=1 for Vulkan. Run site.yml.",
        "user overrode visible devices": _HIDDEN,
    },
}
_GENERAL_ADVICE = {
    # Ollama shows CUDA's own error at start-up only with OLLAMA_DEBUG=2.
    "cuda": (
        "Check that nvidia-smi works and that the nvidia_uvm module is loaded. With NVSwitch, as "
        f"on most H100 servers, {_FABRIC}"
    ),
    "rocm": "Check /dev/kfd, the kernel and the firmware, or set ollama_backend: vulkan.",
    "vulkan": "Check `vulkaninfo --summary` as the service's user, and that this build has Vulkan.",
}


def cause_in(log: Sequence[str], backend: Backend) -> str | None:
    text = "\n".join(log)
    return next((cause for sign, cause in _CAUSES.get(backend, {}).items() if sign in text), None)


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
        cause = cause_in(evidence.start_log, backend) or (
            f"{_GENERAL_ADVICE[backend]} `OLLAMA_DEBUG: 2` in ollama_environment logs the reason."
        )
        others = [library for library in found if library != "cpu"]
        did = f"chose {others[0]}" if others else "found no GPU and fell back to the CPU"
        yield f"The plan is for {backend}, but Ollama {did}. {cause}"


def placement_problems(backend: Backend, running: Running, log: Sequence[str]) -> Iterator[str]:
    """No one signal is enough: /api/ps shows full offload when it cannot parse the runner's log."""
    if backend == "cpu":
        if running.size_vram:
            yield "is on a GPU, but the plan is for the CPU. Run site.yml."
        return
    load = read_load(log)
    devices = {buffer.device for buffer in load.buffers if buffer.on_gpu}
    done, layers = load.offloaded_layers or (0, 0)
    caches = [buffer for buffer in load.buffers if buffer.kind in ("KV", "RS")]
    remedy = cause_in(log, backend) or (
        "Stop other programs that use the GPU, or lower its `context` or `quant`."
    )
    if running.size_vram == 0 or (load.buffers and not devices):
        yield f"fell back to the CPU. {remedy}"
    elif running.size_vram < running.size:
        spilled = format_bytes(running.size - running.size_vram)
        yield f"has {spilled} on the CPU. {remedy}"
    elif done < layers:
        yield f"has only {done} of {layers} layers on the GPU. {remedy}"
    elif load.overflowing_layers:
        yield f"has part of {load.overflowing_layers} layers on the CPU. {remedy}"
    elif spilled_bytes := sum(buffer.size_bytes for buffer in caches if not buffer.on_gpu):
        yield f"has {format_bytes(spilled_bytes)} of its cache on the CPU. {remedy}"
    elif not (devices or layers):
        yield (
            "cannot be shown to be on the GPU: the server's log has no line on the load. Check "
            "that it logs to the journal; if so, this Ollama is too new, so pin ollama_version."
        )
    elif others := sorted(name for name in devices if not name.lower().startswith(backend)):
        yield f"is on {', '.join(others)}, but the plan is for {backend}. Run site.yml."
