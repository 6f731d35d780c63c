"""Named machines, for planning with no host at hand."""

import re
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.sizing import machines
from ollama_deploy.sizing.hardware import Backend, Bus, Gpu, Hardware
from ollama_deploy.tables import letters, table
from ollama_deploy.units import GIB, MIB, format_bytes, parse_bytes, parse_installed_bytes

# A card says nothing of the machine around it. This much bounds the prompt cache; no weights are
# planned for it.
_RAM_BYTES_PER_CARD = 64 * GIB
_CARD_KINDS = ("nvidia", "radeon")
_SOLD_RAM_GIB = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768)
_MAX_GPUS = 16  # llama.cpp's limit


@dataclass(frozen=True)
class Preset:
    key: str
    kind: str  # a section of the table
    name: str
    memory_bytes: int  # of one card, or else RAM
    aliases: tuple[str, ...] = ()
    sold_bytes: int = 0  # the figure on the box

    @property
    def is_card(self) -> bool:
        """Or else it is a whole machine."""
        return self.kind in _CARD_KINDS

    def parse_memory(self, text: str) -> int:
        """A size in GiB or MiB is what is really offered. One in GB is the figure on the box."""
        size_bytes = parse_installed_bytes(text)
        is_as_sold = re.search(r"(?i)[mgt]b?$", text.strip())
        return self.offered_bytes(size_bytes) if is_as_sold else size_bytes

    def offered_bytes(self, sold_bytes: int) -> int:
        """The preset's own size is known better than by rule: ECC takes 3 GiB of an L40S."""
        return (
            self.memory_bytes if sold_bytes == self.sold_bytes else _offered(self.kind, sold_bytes)
        )

    def hardware(
        self,
        *,
        gpus: int = 1,
        memory_bytes: int | None = None,
        usable_bytes: int | None = None,
        gb_s: float | None = None,
        overhead_bytes: int | None = None,
        backend: Backend | None = None,
        max_load_bytes: int | None = None,
        ram_bytes: int | None = None,  # MemTotal, beside a card
        ram_gb_s: float | None = None,
    ) -> Hardware:
        if gpus > 1 and not self.is_card:
            raise BadInputError(
                f"'{self.key}' is a whole machine, so there cannot be {gpus} GPUs in it. "
                "Drop --gpus, or choose a card such as rtx-4090."
            )
        if gpus > _MAX_GPUS:
            raise BadInputError(f"At most {_MAX_GPUS} GPUs can be used, not {gpus}. Lower --gpus.")
        if backend and not self.kind.startswith(("strix-halo", "radeon", "ryzen")):
            raise BadInputError(f"--backend applies to AMD's GPUs, not to '{self.key}'. Drop it.")
        if max_load_bytes and not self.kind.startswith("strix-halo"):
            raise BadInputError(f"--max-load applies to Strix Halo, not to '{self.key}'. Drop it.")
        if max_load_bytes and self.kind == "strix-halo-windows":
            raise BadInputError("--max-load prevents a Linux kernel hang. Drop it for Windows.")

        memory_bytes, backend = memory_bytes or self.memory_bytes, backend or "vulkan"
        cards = [Gpu(name=self.name, total_bytes=memory_bytes)] * gpus
        beside_bytes = ram_bytes or gpus * _RAM_BYTES_PER_CARD
        match self.kind:
            case "nvidia":
                machine = machines.nvidia_hardware(cards, beside_bytes)
            case "radeon":
                machine = machines.radeon_hardware(cards, beside_bytes, backend)
            case "ryzen":
                machine = machines.ryzen_hardware(self.name, memory_bytes, backend)
            case "nvidia-shared":
                machine = machines.shared_memory_nvidia_hardware(self.name, memory_bytes)
            case "apple":
                machine = machines.apple_hardware(self.name, memory_bytes)
            case "strix-halo" | "strix-halo-untuned":
                gtt_bytes = None if self.kind == "strix-halo" else memory_bytes // 2
                machine = machines.strix_halo_hardware(
                    memory_bytes, backend, gtt_bytes, max_load_bytes=max_load_bytes
                )
            case "strix-halo-windows":
                machine = machines.windows_strix_halo_hardware(memory_bytes, backend)
            case _:
                machine = machines.cpu_hardware(memory_bytes)
        if self.is_card:
            machine = machine.replace(ram_assumed=ram_bytes is None, ram_gb_s=ram_gb_s)
        if usable_bytes:
            machine = self._with_usable(machine, usable_bytes)
        buses = machine.buses or machines.buses_of(self.name)
        if gb_s:
            buses = (Bus(gb_s=gb_s, hbm=any(bus.hbm for bus in buses)),) * gpus
        return machine.replace(buses=buses, overhead_bytes=overhead_bytes)

    def _with_usable(self, machine: Hardware, usable_bytes: int) -> Hardware:
        if self.is_card:
            raise BadInputError(
                f"--usable limits RAM, but '{self.key}' has GPU memory of its own. Use --memory."
            )
        if usable_bytes > machine.ram_bytes:
            raise BadInputError(
                f"--usable, {format_bytes(usable_bytes)}, is more than the machine's "
                f"{format_bytes(machine.ram_bytes)} of RAM. Lower it, or raise --memory."
            )
        gpus = tuple(Gpu(name=gpu.name, total_bytes=usable_bytes) for gpu in machine.gpus)
        left_bytes = machine.ram_bytes - usable_bytes
        reserve_bytes = min(machine.ram_reserve_bytes, left_bytes) if gpus else left_bytes
        return machine.replace(gpus=gpus, ram_reserve_bytes=reserve_bytes)


def kernel_ram_bytes(installed_bytes: int) -> int:
    """MemTotal: Linux keeps 64 bytes for each page of 4 KiB, and it and the firmware some more.

    >>> format_bytes(kernel_ram_bytes(64 * GIB))
    '62.4 GiB'
    """
    return max(installed_bytes - installed_bytes // 64 - 640 * MIB, installed_bytes // 2)


def installed_ram_for(usable_bytes: int) -> int:
    """The least RAM that is sold, in bytes, which as --ram leaves this much for models.

    >>> installed_ram_for(58 * GIB) // GIB, installed_ram_for(59 * GIB) // GIB
    (64, 96)
    """
    sizes = (gib * GIB for gib in chain(_SOLD_RAM_GIB, count(1024, 512)))
    return next(
        size
        for size in sizes
        if machines.cpu_hardware(kernel_ram_bytes(size)).usable_ram_bytes >= usable_bytes
    )


def _offered(kind: str, sold_bytes: int) -> int:
    """What a driver or the kernel leaves. The cards' rules follow the captures in the table."""
    match kind:
        case "nvidia":
            return max(sold_bytes - sold_bytes // 128 - 384 * MIB, sold_bytes // 2)
        case "radeon":
            return sold_bytes - sold_bytes // 200
        case "strix-halo" | "strix-halo-untuned" | "ryzen":
            carve_out_bytes = min(machines.SMALLEST_CARVE_OUT_BYTES, sold_bytes // 2)
            return kernel_ram_bytes(sold_bytes - carve_out_bytes)
        case "nvidia-shared":
            return kernel_ram_bytes(sold_bytes)
        case _:  # their rules start from the RAM on the box
            return sold_bytes


def any_card(memory: str) -> Preset:
    """An NVIDIA card of which only the size is known."""
    card = Preset("GPU", "nvidia", "GPU", 0)
    return replace(card, memory_bytes=card.parse_memory(memory))


def all_presets() -> list[Preset]:
    return [
        _preset(key, kind, row)
        for kind, rows in table("hardware").items()
        for key, row in rows.items()
    ]


def _preset(key: str, kind: str, row: dict[str, Any]) -> Preset:
    sold_bytes = row["gb"] * GIB
    memory_bytes = parse_bytes(row["memory"]) if "memory" in row else _offered(kind, sold_bytes)
    return Preset(key, kind, row["name"], memory_bytes, tuple(row.get("aliases", ())), sold_bytes)


def find_preset(text: str) -> Preset:
    """
    >>> find_preset("RTX 4090").key, find_preset("a6000").key
    ('rtx-4090', 'rtx-a6000')
    """
    presets, wanted = all_presets(), _essence(text)
    for preset in presets:
        sized = f"{preset.key} {preset.sold_bytes // GIB}"
        if wanted in map(_essence, (preset.key, sized, preset.name, *preset.aliases)):
            return preset
    keys = [preset.key for preset in presets]
    longer = " or ".join(f"'{key}'" for key in keys if wanted and wanted in letters(key))
    suggestion = f" Did you mean {longer}?" if longer else did_you_mean(text, keys)
    raise BadInputError(
        f"'{text}' is not a hardware preset.{suggestion} 'ollama-deploy hardware' lists them, and "
        "for any other NVIDIA card, give --memory in place of --hardware."
    )


def _essence(name: str) -> str:
    return re.sub("^(apple)?(rtx|rx|mac(studio|mini|bookpro)?)?|gb$", "", machines.bare_name(name))
