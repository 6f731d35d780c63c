"""The RAM that the firmware sets aside for the GPU, and which Linux therefore never sees."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.platforms.amdgpu.facts import Amd, Change
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.machines import SMALLEST_CARVE_OUT_BYTES
from ollama_deploy.units import GIB, MIB, format_bytes, parse_installed_bytes

LARGEST_HARMLESS_BYTES = 4 * GIB  # some firmware goes no lower than 2 GiB
VISIBLE_PERCENT = 98  # of RAM that is handed back; the kernel's page tables take the rest


class CarveOut(NamedTuple):
    size_bytes: int
    option: int | None = None  # the firmware's index, if the inventory chose it


def choose(amd: Amd, asked: str | None) -> CarveOut:
    if asked is None:
        return CarveOut(amd.vram_total_bytes or 0)
    offered = _offered(amd)
    if not offered:
        raise DeployError(
            "ollama_uma_carve_out is set, but this host has no uma/carveout file, which needs "
            "kernel 7.0 and a firmware that supports it. Set UMA Frame Buffer Size in the BIOS "
            "instead, and leave the variable out."
        )
    if asked.strip().lower() in ("min", "minimum"):
        return min(offered)
    with suppress(BadInputError):
        size_bytes = parse_installed_bytes(asked)
        for carve_out in offered:
            if carve_out.size_bytes == size_bytes:
                return carve_out
    sizes = ", ".join(format_bytes(carve_out.size_bytes) for carve_out in offered)
    raise BadInputError(f"ollama_uma_carve_out is '{asked}'. Choose `minimum`, or one of {sizes}.")


def ram_with(carve_out_bytes: int, amd: Amd, ram_bytes: int) -> int:
    """MemTotal once the carve-out has that size."""
    freed_bytes = (amd.vram_total_bytes or 0) - carve_out_bytes
    return max(ram_bytes + freed_bytes * VISIBLE_PERCENT // 100, 0)


def changes(wanted: CarveOut, amd: Amd) -> Iterator[Change]:
    found_bytes = amd.vram_total_bytes or 0
    if abs(wanted.size_bytes - found_bytes) >= SMALLEST_CARVE_OUT_BYTES // 2:
        yield Change(
            f"a carve-out of {format_bytes(wanted.size_bytes)}",
            f"It is still {format_bytes(found_bytes)}. Set UMA Frame Buffer Size in the BIOS, "
            "and leave ollama_uma_carve_out out.",
        )


def smallest_bytes(amd: Amd) -> int:
    return min(_offered(amd), default=CarveOut(SMALLEST_CARVE_OUT_BYTES)).size_bytes


def notes(wanted: CarveOut, amd: Amd, found: Hardware, best: Hardware) -> Iterator[str]:
    """`best` is the same machine with the smallest carve-out."""
    if wanted.size_bytes <= LARGEST_HARMLESS_BYTES or best.usable_bytes <= found.usable_bytes:
        return
    given = f"models get {format_bytes(found.usable_bytes)}"
    if found.carved_out:
        ram = format_bytes(found.usable_ram_bytes)
        effect = f"so {given}, and Ollama loads one beside another only within the {ram} of RAM"
    elif found.backend == "rocm":
        effect = f"but ROCm holds this GPU to the RAM that Linux has free, so {given}"
    else:
        effect = f"which Linux never sees, so {given}"
    yield (
        f"The BIOS carves out {format_bytes(wanted.size_bytes)} for the GPU, {effect}. Set UMA "
        "Frame Buffer Size in the BIOS to its minimum"
        f"{', or set ollama_uma_carve_out: minimum,' if _offered(amd) else ''} and models get "
        f"about {format_bytes(best.usable_bytes)}."
    )


def _offered(amd: Amd) -> list[CarveOut]:
    rows = re.findall(r"^(\d+):.*\((\d+) ([MG])B\)", amd.carve_out_options, re.MULTILINE)
    return [
        CarveOut(int(size) * (GIB if unit == "G" else MIB), int(index))
        for index, size, unit in rows
    ]
