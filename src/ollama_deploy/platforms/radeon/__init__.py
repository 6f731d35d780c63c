"""Hosts with Radeon cards, or with a Ryzen's integrated GPU other than the Strix Halo's."""

import re

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Claim, Planned, Platform, claim_of, cpu_platform, deployed_on
from ollama_deploy.platforms.amdgpu import backends
from ollama_deploy.platforms.amdgpu.facts import Amd, ComputeNode
from ollama_deploy.platforms.amdgpu.integrated import Integrated
from ollama_deploy.platforms.radeon import cards, chips, choice
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.machines import ryzen_hardware
from ollama_deploy.survey import Survey
from ollama_deploy.tables import table

NAME = "a Radeon GPU"
BACKENDS = backends.BACKENDS
PLATFORMS = ("radeon", "ryzen")
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


def claim(survey: Survey, settings: Settings) -> Claim:
    """An integrated GPU gives way to an NVIDIA card, unless it is asked for or in use."""
    gpus = _gpus(survey)
    found = claim_of([gpu.address for gpu in gpus], settings)
    is_wanted = found == Claim.NAMED or settings.backend != "auto" or deployed_on(survey) == "ryzen"
    is_spare = choice.has_nvidia_card(survey) and not any(map(chips.is_card, gpus))
    return Claim.NONE if is_spare and not is_wanted else found


def assess(survey: Survey, settings: Settings) -> Platform:
    gpus = _gpus(survey)
    if not (chosen := choice.select(gpus, survey, settings)):
        note = (
            f"The {chips.title_of(gpus[0])} is too small to be worth using, so the plan is for the "
            "CPU. ollama_backend: vulkan chooses it."
        )
        return cpu_platform(survey).replace(notes=(note,))
    if chips.is_card(chosen[0]):
        platform = cards.assess(chosen, gpus, survey, settings)
    else:
        platform = _integrated(chosen[0], survey, settings).assess("radeon")
    for gpu in chosen if settings.backend == "rocm" else ():
        _require_rocm_kernels(gpu, survey, settings)
    unused = [
        f"The {chips.title_of(gpu)} is not used."
        + ("" if gpu.has_driver else f" {backends.driver_fault(gpu, survey)}")
        for gpu in gpus
        if gpu not in chosen
    ]
    environment = choice.variables(chosen, survey, settings)
    return platform.replace(environment=environment, notes=(*platform.notes, *unused))


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    if platform.hardware.platform == "radeon":
        return cards.review(platform, planned, survey, settings)
    [gpu] = (gpu for gpu in _gpus(survey) if gpu.address in platform.addresses)
    return _integrated(gpu, survey, settings).review(platform, planned)


def is_planned(name: str, hardware: Hardware) -> bool:
    others = chips.NOT_A_CARD if hardware.platform == "radeon" else chips.NOT_INTEGRATED
    return not others.search(name)


def _gpus(survey: Survey) -> list[Amd]:
    return [Amd.model_validate(gpu) for gpu in survey.radeon]


def _integrated(gpu: Amd, survey: Survey, settings: Settings) -> Integrated:
    def hardware_with(ram_bytes: int, gtt_bytes: int | None, carved_bytes: int) -> Hardware:
        backend = backends.backend_of(settings)
        return ryzen_hardware(chips.name_of(gpu), ram_bytes, backend, gtt_bytes, carved_bytes)

    return Integrated(gpu, hardware_with, survey, settings)


def _require_rocm_kernels(gpu: Amd, survey: Survey, settings: Settings) -> None:
    """The override has ROCm take the chip for another, which works within one generation."""
    node, targets = gpu.node, table("radeon")["rocm_targets"]
    override = settings.environment.get(OVERRIDE) or survey.hand_set_value(OVERRIDE) or ""
    if found := re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", override):
        major, minor, step = map(int, found.groups())
        node = ComputeNode(gfx_target_version=major * 10000 + minor * 100 + step)
    if node and node.target not in targets:
        raise DeployError(
            f"The {chips.title_of(gpu)} is a {node.target}{f' by {OVERRIDE}' if found else ''}, "
            f"and Ollama's ROCm is built only for {', '.join(targets)}. "
            "Set ollama_backend: vulkan."
        )
