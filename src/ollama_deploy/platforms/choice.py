"""Choose the platform for a host."""

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import nvidia, strix_halo
from ollama_deploy.platforms.interface import Planned, Platform
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.survey import Survey

AMD = "1002"


def assess(survey: Survey, settings: Settings) -> Platform:
    backend = settings.backend
    if backend in ("auto", "cuda") and nvidia.is_present(survey):
        return nvidia.assess(survey, settings)
    if backend in ("auto", "vulkan", "rocm") and strix_halo.is_present(survey):
        return strix_halo.assess(survey, settings)
    found = ", ".join(f"{gpu.vendor}:{gpu.device}" for gpu in survey.gpus) or "none"
    if backend not in ("auto", "cpu"):
        needed = "an NVIDIA GPU" if backend == "cuda" else "a Strix Halo (1002:1586)"
        raise DeployError(
            f"ollama_backend is {backend}, which needs {needed}. GPUs on this host: {found}. "
            "Set it to auto or cpu."
        )
    if backend == "auto" and (settings.gpus or any(gpu.vendor == AMD for gpu in survey.gpus)):
        raise DeployError(
            f"Only NVIDIA GPUs and Strix Halo can be sized, and this host has neither (GPUs: "
            f"{found}). To run on the CPU, set ollama_backend: cpu."
        )
    hardware = cpu_hardware(survey.memory.total_bytes)
    held = {"ram_held_bytes": survey.ram_held_bytes}
    return Platform(kind="cpu", hardware=hardware.model_copy(update=held))


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    if platform.kind == "strix_halo":
        return strix_halo.review(platform, planned, survey, settings)
    return platform
