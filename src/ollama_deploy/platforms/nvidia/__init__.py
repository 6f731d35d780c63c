"""Hosts with NVIDIA GPUs."""

import re
from collections.abc import Sequence

from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import AMD, Claim, Planned, Platform, claim_of, start_command
from ollama_deploy.platforms.nvidia import cards, driver, memory, toolkit
from ollama_deploy.platforms.nvidia.facts import Card, Facts, pci_devices, read_facts
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.survey import Survey
from ollama_deploy.tables import letters

NAME = "an NVIDIA GPU"
BACKENDS = ("cuda",)
PLATFORMS = ("nvidia",)
# CUDA would load the module and make the nodes itself, through a setuid helper that the service's
# sandbox forbids. Not every distribution has that helper, and some leave the nodes to udev.
START_COMMANDS = tuple(
    start_command(command, 15)
    for command in ("modprobe nvidia_uvm", "nvidia-modprobe -u -c 0", "nvidia-smi -L")
)
DEVICE_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm")
COMPOSE = """\
deploy:
  resources:
    reservations:
      devices:
        - driver: nvidia
          count: all
          capabilities: [gpu]
"""
DRIVER_UNITS = ("nvidia-persistenced.service", "nvidia-fabricmanager.service")
FIRST_WITH_FLASH_ATTENTION = (6, 0)
# Ollama would otherwise be free to load a model on an AMD GPU, through either of its backends.
HIDE_AMD = {"OLLAMA_VULKAN": "0", "ROCR_VISIBLE_DEVICES": "-1"}


def claim(survey: Survey, settings: Settings) -> Claim:
    """An index or a UUID in ollama_gpus is of these cards, where the host has any."""
    if not is_present(survey):
        return Claim.NONE
    others = [gpu.address for gpu in survey.gpus if gpu.vendor == AMD]
    is_named = settings.gpus and claim_of(others, settings) != Claim.NAMED
    return Claim.NAMED if is_named else Claim.PRESENT


def is_present(survey: Survey) -> bool:
    """A broken nvidia-smi counts too, unless it is only a leftover beside an AMD GPU."""
    smi = read_facts(survey).smi
    if pci_devices(survey) or (smi and smi.cards):
        return True
    return smi is not None and not any(gpu.vendor == AMD for gpu in survey.gpus)


def assess(survey: Survey, settings: Settings) -> Platform:
    facts = read_facts(survey)
    if facts.cards:
        chosen, environment, notes = cards.select(facts, survey, settings)
        fault, hardware = driver.fault_of_age(chosen), memory.measured(chosen, facts, survey)
        notes += _cautions(chosen, facts, settings)
    else:
        chosen, environment = [], {}
        fault, hardware = driver.fault_without_cards(facts, survey), memory.assumed(survey)
        notes = ["The GPU's memory is assumed. The plan is made again once its driver works."]
    repair = driver.repair(fault, chosen, facts, survey, settings) if fault else None
    if repair:
        notes.insert(0, repair.note)
    else:
        cards.require_fabric(chosen, facts)
    if any(gpu.vendor == AMD for gpu in survey.gpus):
        environment |= HIDE_AMD
    docker = None
    if settings.route == "docker":
        docker = toolkit.prepare(facts.docker, settings)
        notes += toolkit.notes(facts.docker, settings)
    # Docker is set up only once the driver works, when the run plans again.
    tasks = {"driver": repair.install} if repair else {"docker": docker}
    return Platform(
        kind="nvidia",
        hardware=hardware,
        environment=environment,
        # On WSL2 the driver is Windows's, and is ready before Linux starts.
        after_units=() if facts.wsl else DRIVER_UNITS,
        start_commands=() if facts.wsl else START_COMMANDS,
        device_nodes=() if facts.wsl else DEVICE_NODES,
        notes=tuple(notes),
        compose_lines=tuple(COMPOSE.splitlines()),
        tasks={name: task for name, task in tasks.items() if task},
        reboot=bool(repair and not repair.install),
        stop=repair.failure if repair else None,
    )


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    return platform


def is_planned(name: str, hardware: Hardware) -> bool:
    """CUDA names a card as nvidia-smi does, but for a prefix, or a Jetson's `(nvgpu)`."""
    found, *planned = (
        letters(re.sub(r"NVIDIA|GeForce|Tesla|\(.*\)", "", each))
        for each in (name, *(gpu.name for gpu in hardware.gpus))
    )
    return found in planned


def _cautions(chosen: Sequence[Card], facts: Facts, settings: Settings) -> list[str]:
    notes = []
    if facts.smi and facts.smi.complaint:
        notes.append(f"nvidia-smi also says: {' '.join(facts.smi.complaint.split())}")
    if "nvidia" in facts.modules and "nvidia_uvm" not in facts.modules:
        notes.append("CUDA needs the nvidia_uvm module, which the service loads as it starts.")
    if settings.kv_cache_type != "f16":
        notes += [
            f"{card} is too old for flash attention, which a quantized cache needs. "
            "Set ollama_kv_cache_type: f16."
            for card in chosen
            if card.compute and card.compute < FIRST_WITH_FLASH_ATTENTION
        ]
    return notes
