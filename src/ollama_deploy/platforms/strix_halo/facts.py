"""The survey's `amd` facts, typed, and the changes to them that take a boot."""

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


class Amd(Frozen):
    address: str
    vram_total_bytes: int | None = None  # the BIOS carve-out
    vram_used_bytes: int = 0
    gtt_total_bytes: int | None = None
    gtt_used_bytes: int = 0
    ttm_pages: int | None = None
    amdttm_pages: int | None = None  # only with amdgpu-dkms, which then ignores ttm's
    pooled_pages: int = 0  # freed by programs, and kept by the driver until RAM runs short
    mes_version: int | None = None
    carve_out_options: str = ""
    gfx_targets: tuple[int, ...] = ()
    has_kfd: bool = False
    has_render_node: bool = False
    vulkan: str | None = None  # `vulkaninfo --summary`, as the service's user
    boot: Boot = Boot()

    @property
    def has_driver(self) -> bool:
        return self.gtt_total_bytes is not None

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
