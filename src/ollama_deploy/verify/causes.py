"""Why a server or a load is not on its GPU, from what it logged, and what to do about it."""

import re
from collections.abc import Sequence

from ollama_deploy.sizing.hardware import Backend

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
        "Check that nvidia-smi works and that the nvidia_uvm module is loaded (on WSL2, that "
        f"`ldconfig -p` lists libcuda). With NVSwitch, as on most H100 servers, {_FABRIC}"
    ),
    "rocm": "Check /dev/kfd, the kernel and the firmware, or set ollama_backend: vulkan.",
    "vulkan": "Check `vulkaninfo --summary` as the service's user, and that this build has Vulkan.",
}
_SIGNS_OF_LOSS = {
    "cuda": r"failed to initialize CUDA: (?!out of memory)|no CUDA-capable device",
    "rocm": r"failed to initialize ROCm: (?!out of memory)|no ROCm-capable device",
    "vulkan": r"ggml_vulkan: No devices found|ErrorIncompatibleDriver|ErrorInitializationFailed",
}
# A GPU that is merely full has a little left, or the runner could not have opened it.
_SIGNS_ON_ANY_BACKEND = r"no usable GPU found|using device .* - 0 MiB free"
LOST_GPU = (
    "The server has lost its GPU, as it can after a suspend, a GPU reset or a driver upgrade. "
    "Restart Ollama, and if that does not bring the GPU back, reboot the host."
)
OTHER_BACKEND = {"rocm": "vulkan", "vulkan": "rocm"}
_FAULT = re.compile(r"(?i:error|failed|panic)|ASSERT|SIG[A-Z]{3}|signal: |what\(\)")


def fault_lines(log: Sequence[str]) -> list[str]:
    """The first error is the cause, and the last two are its effects."""
    errors = [line for line in log if _FAULT.search(line)]
    return [*errors[:1], *errors[1:][-2:]]


def cause_in(log: Sequence[str], backend: Backend) -> str | None:
    """For a load that failed, or that is not where the plan put it."""
    if backend not in _SIGNS_OF_LOSS:
        return None
    signs = re.compile(f"{_SIGNS_OF_LOSS[backend]}|{_SIGNS_ON_ANY_BACKEND}")
    sign = next(filter(signs.search, log), None)
    return _known_cause(log, backend) or (sign and f"It logged '{sign.strip()}'. {LOST_GPU}")


def cause_at_start(start_log: Sequence[str], backend: Backend) -> str:
    return _known_cause(start_log, backend) or (
        f"{_GENERAL_ADVICE[backend]} `OLLAMA_DEBUG: 2` in ollama_environment logs the reason."
    )


def _known_cause(log: Sequence[str], backend: Backend) -> str | None:
    text = "\n".join(log)
    return next((cause for sign, cause in _CAUSES.get(backend, {}).items() if sign in text), None)
