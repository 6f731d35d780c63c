"""Choose the platform for a host: the first package here whose GPU it has, or else the CPU."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import cast

from ollama_deploy import platforms
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.interface import Planned, Platform, PlatformPackage
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.survey import Survey

AMD = "1002"


@cache
def gpu_packages() -> dict[str, PlatformPackage]:
    names = [found.name for found in pkgutil.iter_modules(platforms.__path__) if found.ispkg]
    return {n: cast(PlatformPackage, import_module(f"{platforms.__name__}.{n}")) for n in names}


def assess(survey: Survey, settings: Settings) -> Platform:
    backend = settings.backend
    allowed = [p for p in gpu_packages().values() if backend in ("auto", *p.BACKENDS)]
    if present := next((package for package in allowed if package.is_present(survey)), None):
        return present.assess(survey, settings)
    has_other_gpu = settings.gpus or any(gpu.vendor == AMD for gpu in survey.gpus)
    if backend != "cpu" and (backend != "auto" or has_other_gpu):
        found = ", ".join(f"{gpu.vendor}:{gpu.device}" for gpu in survey.gpus) or "none"
        raise DeployError(
            f"ollama_backend is {backend}, which needs "
            f"{' or '.join(package.NAME for package in allowed)}. This host's GPUs are: {found}. "
            "To run on the CPU, set ollama_backend: cpu."
        )
    hardware = cpu_hardware(survey.memory.total_bytes)
    held = {"ram_held_bytes": survey.ram_held_bytes}
    return Platform(kind="cpu", hardware=hardware.model_copy(update=held))


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    package = gpu_packages().get(platform.kind)
    return package.review(platform, planned, survey, settings) if package else platform
