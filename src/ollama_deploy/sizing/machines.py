"""How much of each kind of machine a model may use. Presets and surveyed hosts both come here."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from ollama_deploy.sizing.hardware import Backend, Bus, Gpu, Hardware, LoadLimit, Platform
from ollama_deploy.tables import letters, table
from ollama_deploy.units import GIB, MIB

OS_RESERVE_BYTES = 4 * GIB
SMALLEST_CARVE_OUT_BYTES = 512 * MIB
STRIX_HALO_PROVEN_LOAD_BYTES = 76 * GIB
STRIX_HALO_MAX_LOAD_BYTES = 85 * GIB


def cpu_hardware(ram_bytes: int) -> Hardware:
    return Hardware(
        name="CPU", backend="cpu", ram_bytes=ram_bytes, ram_reserve_bytes=_os_reserve(ram_bytes)
    )


def nvidia_hardware(gpus: Sequence[Gpu], ram_bytes: int, ram_held_bytes: int = 0) -> Hardware:
    return _cards("nvidia", "cuda", gpus, ram_bytes).replace(ram_held_bytes=ram_held_bytes)


def radeon_hardware(gpus: Sequence[Gpu], ram_bytes: int, backend: Backend = "vulkan") -> Hardware:
    return _cards("radeon", backend, gpus, ram_bytes)


def ryzen_hardware(
    name: str,  # such as "Radeon 780M"
    ram_bytes: int,
    backend: Backend = "vulkan",
    gtt_bytes: int | None = None,  # or else as a run would tune it
    carve_out_bytes: int = SMALLEST_CARVE_OUT_BYTES,
) -> Hardware:
    """The carve-out and GTT do not add up: a load is sized for the larger of the two.

    Vulkan offers a first model the carve-out, whatever RAM is free. On ROCm, llama.cpp reports an
    integrated GPU's free memory as the free RAM, which a large carve-out shrinks.
    """
    gtt_bytes = tuned_gtt_bytes(ram_bytes) if gtt_bytes is None else gtt_bytes
    gpu = Gpu(name=name, total_bytes=max(gtt_bytes, carve_out_bytes))
    machine = _unified("ryzen", name, backend, ram_bytes, _gtt_reserve(ram_bytes), gpu)
    carved_out = backend == "vulkan" and carve_out_bytes > gtt_bytes
    return machine.replace(unified=not carved_out, carved_out=carved_out)


def shared_memory_nvidia_hardware(name: str, ram_bytes: int) -> Hardware:
    """A DGX Spark, whose GPU may take all the RAM but the OS's share."""
    gpu = Gpu(name=name, total_bytes=ram_bytes)
    return _unified("nvidia", name, "cuda", ram_bytes, _os_reserve(ram_bytes), gpu)


def apple_hardware(name: str, ram_bytes: int) -> Hardware:
    """macOS lets the GPU wire two thirds of RAM, or three quarters of more than 32 GiB."""
    wired_bytes = ram_bytes * 3 // 4 if ram_bytes > 32 * GIB else ram_bytes * 2 // 3
    gpu = Gpu(name=name, total_bytes=wired_bytes)
    reserve_bytes = min(OS_RESERVE_BYTES, ram_bytes - wired_bytes)
    return _unified("apple", name, "metal", ram_bytes, reserve_bytes, gpu)


def strix_halo_hardware(
    ram_bytes: int,
    backend: Backend,
    gtt_bytes: int | None = None,  # or else as a run would tune it
    carve_out_bytes: int = SMALLEST_CARVE_OUT_BYTES,
    max_load_bytes: int | None = None,
) -> Hardware:
    chip = ryzen_hardware("Radeon gfx1151", ram_bytes, backend, gtt_bytes, carve_out_bytes)
    max_load_bytes = max_load_bytes or STRIX_HALO_MAX_LOAD_BYTES
    limit = LoadLimit(
        proven_bytes=min(STRIX_HALO_PROVEN_LOAD_BYTES, max_load_bytes),
        max_bytes=max_load_bytes,
        reason="a 94 GiB load is known to hang the kernel on this chip",
    )
    name = "Strix Halo"
    return chip.replace(name=name, platform="strix-halo", load_limit=limit, buses=buses_of(name))


def windows_strix_halo_hardware(ram_bytes: int, backend: Backend) -> Hardware:
    """Variable Graphics Memory dedicates up to three quarters of RAM to the GPU."""
    gpu = Gpu(name="Radeon gfx1151", total_bytes=ram_bytes * 3 // 4)
    machine = _unified("strix-halo", "Strix Halo", backend, ram_bytes, _os_reserve(ram_bytes), gpu)
    return machine.replace(name="Strix Halo on Windows", platform="strix-halo-windows")


def buses_of(*names: str) -> tuple[Bus, ...]:
    """The bus of each named chip, or none at all if one of them is not listed.

    >>> buses_of("NVIDIA GeForce RTX 4090"), buses_of("NVIDIA GeForce RTX 4090 Laptop GPU")
    ((Bus(gb_s=1008.0, hbm=False),), ())
    """
    chips, keys = _chips_by_name(), [bare_name(name) for name in names]
    if not all(key in chips for key in keys):
        return ()
    return tuple(Bus(gb_s=chips[key]["gb_s"], hbm=chips[key].get("hbm", False)) for key in keys)


@cache
def _chips_by_name() -> dict[str, dict[str, Any]]:
    return {bare_name(name): chip for chip in table("bandwidth")["chips"] for name in chip["names"]}


def bare_name(name: str) -> str:
    """
    >>> bare_name("AMD Radeon RX 7900 XTX"), bare_name("RX 7900 XTX"), bare_name("Radeon 780M")
    ('rx7900xtx', 'rx7900xtx', '780m')
    """
    return re.sub("^(nvidia|amd)?(geforce|tesla|radeon)?", "", letters(name))


def tuned_gtt_bytes(ram_bytes: int) -> int:
    """RAM less the OS's share, in whole GiB so that a kernel update does not move it.

    >>> tuned_gtt_bytes(125 * GIB) // GIB
    112
    """
    return (ram_bytes - _gtt_reserve(ram_bytes)) // GIB * GIB


def _cards(platform: Platform, backend: Backend, gpus: Sequence[Gpu], ram_bytes: int) -> Hardware:
    names = [gpu.name for gpu in gpus]
    return Hardware(
        name=" + ".join(
            name if names.count(name) == 1 else f"{names.count(name)} x {name}"
            for name in dict.fromkeys(names)
        ),
        platform=platform,
        backend=backend,
        ram_bytes=ram_bytes,
        ram_reserve_bytes=_os_reserve(ram_bytes),
        gpus=tuple(gpus),
        buses=buses_of(*map(_listed_name, gpus)),
    )


def _listed_name(gpu: Gpu) -> str:
    """A driver has one name for an RTX 3060 of 8 GB and of 12, whose buses differ."""
    with_size = f"{gpu.name} {round(gpu.total_bytes / GIB / 2) * 2} GB"
    return with_size if buses_of(with_size) else gpu.name


def _unified(
    platform: Platform, chip: str, backend: Backend, ram_bytes: int, reserve_bytes: int, gpu: Gpu
) -> Hardware:
    return Hardware(
        name=chip,
        platform=platform,
        backend=backend,
        ram_bytes=ram_bytes,
        ram_reserve_bytes=reserve_bytes,
        gpus=(gpu,),
        unified=True,
        buses=buses_of(chip),
    )


def _os_reserve(ram_bytes: int) -> int:
    return min(OS_RESERVE_BYTES, ram_bytes // 2)


def _gtt_reserve(ram_bytes: int) -> int:
    # Larger than elsewhere: GTT pages cannot be swapped out, and no cgroup limits them.
    return min(max(8 * GIB, ram_bytes // 10), ram_bytes // 2)
