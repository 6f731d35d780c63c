"""The survey's facts on AMD GPUs, typed, and the changes to them that take a boot."""

import re
from typing import NamedTuple

from ollama_deploy.frozen import Frozen

PAGE_BYTES = 4096


class BootRequest(Frozen):
    """What we ask of the next boot. Hosts store it, so the fields are a file format."""

    options: tuple[str, ...] = ()
    carve_out: int | None = None  # an index into the firmware's sizes
    kernel: str | None = None  # a package


class HandSetOption(Frozen):
    file: str = "the running kernel's command line"
    name: str  # as on the command line, such as amdgpu.gttsize
    value: str


class Boot(Frozen):
    command_line: tuple[str, ...] = ()
    has_grub: bool = True
    hand_set: tuple[HandSetOption, ...] = ()  # the last of a name wins
    request: BootRequest | None = None  # made by an earlier run, and still in place
    has_our_files: bool = False
    awaiting_reboot: bool = False  # the host has not been rebooted since that request


class ComputeNode(Frozen):
    """A GPU as ROCm sees it. The names are the kernel's."""

    gfx_target_version: int  # 110501 is gfx1151
    domain: int = 0
    location_id: int | None = None  # the rest of the PCI address
    unique_id: int = 0
    simd_count: int = 0
    simd_per_cu: int = 2

    @property
    def target(self) -> str:
        """
        >>> [ComputeNode(gfx_target_version=number).target for number in (110501, 90010)]
        ['gfx1151', 'gfx90a']
        """
        number = self.gfx_target_version
        return f"gfx{number // 10000}{number // 100 % 100:x}{number % 100:x}"

    def is_at(self, address: str) -> bool:
        domain, bus, slot, function = (int(part, 16) for part in re.split("[:.]", address))
        location = bus << 8 | slot << 3 | function
        return self.domain == domain and self.location_id in (None, location)


class Amd(Frozen):
    """One GPU, and the driver around it."""

    address: str
    device: str  # its PCI id
    revision: str = ""
    driver: str = ""  # the one that has claimed it
    vram_total_bytes: int | None = None  # of an integrated GPU, the BIOS carve-out
    vram_used_bytes: int = 0
    vram_by_pid: dict[int, int] = {}  # of the processes named as Ollama's are
    gtt_total_bytes: int | None = None
    gtt_used_bytes: int = 0
    ttm_pages: int | None = None
    amdttm_pages: int | None = None  # only with amdgpu-dkms, which then ignores ttm's
    pooled_pages: int = 0  # freed by programs, and kept by the driver until RAM runs short
    mes_version: int | None = None
    carve_out_options: str = ""
    nodes: tuple[ComputeNode, ...] = ()  # of every GPU, in the order that ROCm numbers them
    has_kfd: bool = False
    has_render_node: bool = False
    vulkan: str | None = None  # `vulkaninfo --summary`, as the service's user
    boot: Boot = Boot()

    @property
    def has_driver(self) -> bool:
        return self.gtt_total_bytes is not None

    @property
    def node(self) -> ComputeNode | None:
        return next((node for node in self.nodes if node.is_at(self.address)), None)

    @property
    def limit_bytes(self) -> int:
        """The RAM that the GPU may take now. amdgpu.gttsize moves only one of the two figures."""
        gtt_bytes, pages = self.gtt_total_bytes or 0, self.amdttm_pages or self.ttm_pages
        return min(gtt_bytes, pages * PAGE_BYTES) if pages else gtt_bytes


class Change(NamedTuple):
    """Something that the host lacks and that only a boot can bring."""

    subject: str  # completes "... takes effect at the next boot"
    diagnosis: str  # what is there instead and what to do, should a boot not bring it
    essential: bool = False  # no model runs without it, however small
    optional: bool = False  # every plan runs without it, so it never stops a run
