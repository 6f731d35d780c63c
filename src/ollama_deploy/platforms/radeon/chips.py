"""What kind of AMD GPU a device is."""

import re

from ollama_deploy.platforms import AMD
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.tables import table

DISPLAY_ONLY_UNITS = 2  # as in every desktop Ryzen since the 7000 series
# A driver that does not know a product calls it "AMD Radeon Graphics", card or not. So a log is
# read for the names of the other kind, in which Mesa and ROCm give the chip.
_OTHER_VENDORS = "NVIDIA|Tesla|Quadro|Intel"
_INTEGRATED_TARGETS = r"(90[29c]|103[3567]|1103|115\d)"
NOT_A_CARD = re.compile(
    rf"{_OTHER_VENDORS}|Ryzen|\b\d{{3}}M\b|\b80\d0S\b|gfx{_INTEGRATED_TARGETS}"
    "|RAVEN|RENOIR|VANGOGH|REMBRANDT|RAPHAEL|PHOENIX|STRIX",
    re.IGNORECASE,
)
NOT_INTEGRATED = re.compile(
    rf"{_OTHER_VENDORS}|Instinct|\b(RX (?!Vega)|PRO W|AI PRO)|NAVI\d|POLARIS|VEGA\d"
    rf"|gfx(?!{_INTEGRATED_TARGETS})\d",
    re.IGNORECASE,
)


def is_card(gpu: Amd) -> bool:
    """Every card that amdgpu knows has an id from 6600 to 75ff, and no integrated GPU has."""
    return gpu.device.startswith(("6", "7"))


def is_too_small(gpu: Amd) -> bool:
    """It reads the same RAM as the processor, and has less to compute with."""
    units = _compute_units(gpu)
    return units <= DISPLAY_ONLY_UNITS if units else gpu.device not in table("radeon")["integrated"]


def name_of(gpu: Amd) -> str:
    kind, key = ("cards", gpu.revision) if is_card(gpu) else ("integrated", _compute_units(gpu))
    product = table("radeon")[kind].get(gpu.device, {}).get(str(key))
    return f"Radeon {product or f'{AMD}:{gpu.device}'}"


def title_of(gpu: Amd) -> str:
    return f"{name_of(gpu)} at {gpu.address}"


def _compute_units(gpu: Amd) -> int:
    return gpu.node.simd_count // gpu.node.simd_per_cu if gpu.node else 0
