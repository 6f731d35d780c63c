"""Hosts with an AMD Strix Halo."""

import re

from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import AMD, Claim, Planned, Platform, claim_of
from ollama_deploy.platforms.amdgpu import backends, pinning
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.platforms.amdgpu.integrated import Integrated
from ollama_deploy.platforms.strix_halo import faults
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.machines import strix_halo_hardware
from ollama_deploy.survey import Survey

NAME = "a Strix Halo (1002:1586)"
BACKENDS = backends.BACKENDS
PLATFORMS = ("strix-halo",)
# Drivers and firmware give this GPU many names, so the others' are recognised instead.
_OTHER_GPUS = re.compile(
    r"NVIDIA|Tesla|Quadro|Intel|Instinct|Radeon(\(TM\))? (RX|PRO|AI|VII)\b|NAVI\d|gfx(?!1151)\d",
    re.IGNORECASE,
)


def claim(survey: Survey, settings: Settings) -> Claim:
    found = [gpu.address for gpu in survey.gpus if (gpu.vendor, gpu.device) == (AMD, "1586")]
    return claim_of(found, settings)


def assess(survey: Survey, settings: Settings) -> Platform:
    gpu = _integrated(survey, settings)
    found = faults.rocm_faults(gpu.amd, survey, settings)
    if settings.backend == "rocm":
        notes = faults.refuse_or_note(found, settings)
        theirs = (*survey.hand_set, *settings.environment)
        is_pinned = any(name.endswith("_VISIBLE_DEVICES") for name in theirs)
        environment = {} if is_pinned else pinning.on_rocm([gpu.amd])
    else:
        notes = [f"{fault} Vulkan is not known to be affected." for fault in found]
        environment = pinning.on_vulkan([gpu.amd], survey)
    platform = gpu.assess("strix_halo")
    return platform.replace(environment=environment, notes=(*notes, *platform.notes))


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    notes = faults.refuse_or_note(faults.known_faults(planned, platform.hardware.backend), settings)
    platform = platform.replace(notes=(*platform.notes, *notes))
    return _integrated(survey, settings).review(platform, planned)


def is_planned(name: str, hardware: Hardware) -> bool:
    return not _OTHER_GPUS.search(name)


def _integrated(survey: Survey, settings: Settings) -> Integrated:
    def hardware_with(ram_bytes: int, gtt_bytes: int | None, carved_bytes: int) -> Hardware:
        backend = backends.backend_of(settings)
        found = strix_halo_hardware(ram_bytes, backend, gtt_bytes, carved_bytes, settings.max_load)
        limit = found.load_limit
        named = limit and limit.replace(reason=f"{limit.reason} (see ollama_max_load)")
        return found.replace(load_limit=named)

    return Integrated(Amd.model_validate(survey.amd), hardware_with, survey, settings)
