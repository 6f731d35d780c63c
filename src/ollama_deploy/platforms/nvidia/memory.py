"""How much memory the chosen cards have for models."""

import re
from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.nvidia.facts import Card, Facts, mebibytes, pci_devices
from ollama_deploy.sizing.hardware import Gpu, Hardware
from ollama_deploy.sizing.machines import nvidia_hardware, shared_memory_nvidia_hardware
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.survey import Survey
from ollama_deploy.units import MIB

USUAL_RESERVE_BYTES = 610 * MIB
IDLE_NOISE_BYTES = 16 * MIB  # an idle card reports a few MiB in use
SHARES_RAM = re.compile(r"GB10\b|Thor|Orin")

# PCI device ids, to size a card whose driver is not working yet.
PRESETS_BY_DEVICE = {
    "1eb8": "t4",
    "20b0": "a100-40",
    "20f1": "a100-40",
    "20b2": "a100-80",
    "20b5": "a100-80",
    "2204": "rtx-3090",
    "2230": "rtx-a6000",
    "2330": "h100",
    "2331": "h100",
    "2335": "h200",
    "2684": "rtx-4090",
    "26b5": "l40s",
    "26b9": "l40s",
    "27b8": "l4",
    "2901": "b200",
    "2b85": "rtx-5090",
    "2bb1": "rtx-pro-6000",
    "2bb5": "rtx-pro-6000",
}
# So that a guess never refuses a model that would have fitted.
ROOMIEST_PRESET = "b200"


def measured(cards: Sequence[Card], facts: Facts, survey: Survey) -> Hardware:
    ours = _our_bytes(facts, survey)
    unmeasured = next((card for card in cards if card.total_bytes is None), None)
    if unmeasured is None:
        gpus = [_gpu(card, ours.get(card.uuid, 0)) for card in cards]
        return nvidia_hardware(gpus, survey.memory.total_bytes, survey.ram_held_bytes)
    if len(cards) > 1 or not SHARES_RAM.search(unmeasured.name):
        raise DeployError(
            f"nvidia-smi gives the memory of {unmeasured} as '{unmeasured.memory_text}', so no "
            "model can be sized for it. Reboot, or choose other cards with ollama_gpus."
        )
    # The GPU cannot use the kernel's CMA area, although it counts as available.
    held = max(survey.ram_held_bytes - ours.get(unmeasured.uuid, 0), 0)
    hardware = shared_memory_nvidia_hardware(unmeasured.name, survey.memory.total_bytes)
    return hardware.replace(ram_held_bytes=held + survey.memory.cma_free_bytes)


def assumed(survey: Survey) -> Hardware:
    """Until the driver works. The run plans again before it downloads anything."""
    gpus = []
    for device in [found.device for found in pci_devices(survey)] or ["unknown"]:
        preset = find_preset(PRESETS_BY_DEVICE.get(device, ROOMIEST_PRESET))
        name = preset.name if device in PRESETS_BY_DEVICE else "NVIDIA GPU of unknown size"
        gpus.append(Gpu(name=name, total_bytes=preset.memory_bytes))
    return nvidia_hardware(gpus, survey.memory.total_bytes, survey.ram_held_bytes)


def _gpu(card: Card, our_bytes: int) -> Gpu:
    total, free = card.total_bytes or 0, card.free_bytes
    reserve = USUAL_RESERVE_BYTES if card.reserved_bytes is None else card.reserved_bytes
    used = card.used_bytes
    if used is None:
        used = 0 if free is None else max(total - reserve - free, 0)
    offered = total - reserve if free is None else min(free + used, total)
    held = used - our_bytes
    held *= held > IDLE_NOISE_BYTES
    return Gpu(name=card.name, total_bytes=offered, held_bytes=held, uuid=card.uuid)


def _our_bytes(facts: Facts, survey: Survey) -> dict[str, int]:
    """By UUID, what our own server holds. It will make way for the plan."""
    ours: dict[str, int] = {}
    pids = set(map(str, survey.server.pids))
    for program in facts.smi.programs if facts.smi else ():
        if program["pid"] in pids and (size := mebibytes(program["used_memory"])):
            ours[program["gpu_uuid"]] = ours.get(program["gpu_uuid"], 0) + size
    # Some drivers list no programs, or list them by another namespace's pids.
    return ours or survey.loaded_bytes_by_card({card.uuid: card.used_bytes for card in facts.cards})
