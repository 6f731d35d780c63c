"""Radeon cards, which have memory of their own."""

from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Planned, Platform
from ollama_deploy.platforms.amdgpu import backends
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.platforms.radeon.chips import is_card, name_of
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.machines import radeon_hardware
from ollama_deploy.survey import Survey
from ollama_deploy.versions import parse_version


def assess(
    chosen: Sequence[Amd], gpus: Sequence[Amd], survey: Survey, settings: Settings
) -> Platform:
    for card in chosen:
        backends.require_working(card, survey, settings)
    backend = backends.backend_of(settings)
    working = [gpu for gpu in gpus if is_card(gpu) and gpu.has_driver]
    if backend == "vulkan" and 1 < len(chosen) < len(working):
        raise DeployError(
            f"ollama_gpus names {len(chosen)} of {len(working)} cards, but Vulkan numbers them in "
            "no fixed order, so a server can be held only to one or to all. Name one, leave it "
            "out, or set ollama_backend: rocm."
        )
    ours = _our_bytes(working, survey)
    cards = [
        Gpu(
            name=name_of(card),
            total_bytes=card.vram_total_bytes or 0,
            held_bytes=max(card.vram_used_bytes - ours.get(card.address, 0), 0),
            address=card.address,
        )
        for card in chosen
    ]
    hardware = radeon_hardware(cards, survey.memory.total_bytes, backend)
    hardware = hardware.replace(ram_held_bytes=survey.ram_held_bytes)
    platform = backends.platform_for("radeon", hardware, survey, settings)
    return platform.replace(addresses=tuple(card.address for card in chosen))


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    """Before 0.30, nothing hides an integrated GPU from Vulkan while several cards are in sight."""
    has_integrated = survey.amd or not all(is_card(Amd(**gpu)) for gpu in survey.radeon)
    is_shown = has_integrated and settings.backend != "rocm" and len(platform.addresses) > 1
    if is_shown and planned.plan.spread and parse_version(planned.version) < LLAMA_SERVER_SINCE:
        raise DeployError(
            f"The plan spreads models over the cards, and Ollama {planned.version} would spread "
            "them over the integrated GPU too. Set ollama_version to 0.30.0 or later, or name one "
            "card in ollama_gpus."
        )
    return backends.for_release(platform, planned.version, survey, settings)


def _our_bytes(cards: Sequence[Amd], survey: Survey) -> dict[str, int]:
    """By address, what our own server holds. It will make way for the plan."""
    pids = survey.server.pids
    ours = {card.address: sum(card.vram_by_pid.get(pid, 0) for pid in pids) for card in cards}
    if sum(ours.values()) > survey.loaded_gpu_bytes // 2:
        return ours
    # An older kernel gives no figure for each process.
    return survey.loaded_bytes_by_card({card.address: card.vram_used_bytes for card in cards})
