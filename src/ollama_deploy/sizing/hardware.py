"""The memory of a machine, as the planner sees it. Presets and surveyed hosts both become this."""

from typing import Any, Literal, Self

from ollama_deploy.frozen import Frozen
from ollama_deploy.tables import table
from ollama_deploy.units import MIB

Backend = Literal["cpu", "cuda", "vulkan", "rocm", "metal"]
# "radeon" is AMD's cards, and "ryzen" its integrated GPUs other than the Strix Halo's.
Platform = Literal["cpu", "nvidia", "radeon", "ryzen", "strix-halo", "strix-halo-windows", "apple"]

_DRIVER_CONTEXT_MIB: dict[Backend, int] = {"cuda": 512, "rocm": 512, "vulkan": 256}


class Bus(Frozen):
    """The path from a processor to the memory that holds the model."""

    gb_s: float  # the vendor's peak
    hbm: bool = False


class Gpu(Frozen):
    name: str
    total_bytes: int  # what the driver offers to programs on an idle card
    held_bytes: int = 0  # taken by other programs
    uuid: str | None = None  # of a surveyed NVIDIA card
    address: str | None = None  # on the PCI bus, of a surveyed Radeon card


class LoadLimit(Frozen):
    """A cap on one load (weights, cache and compute) that is lower than the memory."""

    proven_bytes: int  # the largest known to work; a plan exceeds it only to gain context
    max_bytes: int
    reason: str


class Ceiling(Frozen):
    """What a server could really use, as an overflow showed. Hosts store it: it is a format."""

    machine: str  # a digest of the hardware that it was found on
    models: tuple[str, ...] = ()  # whose prediction may have been at fault; none if the host was
    gpu_bytes: tuple[int, ...] = ()  # for each GPU, or none
    ram_bytes: int | None = None


class Hardware(Frozen):
    name: str
    platform: Platform = "cpu"
    backend: Backend
    ram_bytes: int  # MemTotal
    ram_held_bytes: int = 0  # taken by other programs, the OS included
    ram_reserve_bytes: int = 0  # left to them, however little they hold now
    ram_cap_bytes: int | None = None  # the most that the service's memory limit leaves for models
    ram_assumed: bool = False  # nobody has said how much there is, so no weights are planned for it
    ram_gb_s: float | None = None  # the peak bandwidth of RAM beside a card, if it is known
    gpus: tuple[Gpu, ...] = ()
    unified: bool = False  # the GPU draws on RAM
    carved_out: bool = False  # an integrated GPU runs models in RAM that the OS never sees
    load_limit: LoadLimit | None = None
    ceiling: Ceiling | None = None
    buses: tuple[Bus, ...] = ()  # one for each GPU, or for RAM; none if any is unknown
    overhead_bytes: int | None = None  # on each GPU, in place of the driver's and engine's margins

    @property
    def integrated(self) -> bool:
        """No weights are left in RAM for it: the engine would lend that RAM to the GPU first."""
        return self.unified or self.carved_out

    @property
    def driver_context_bytes(self) -> int:
        """An allowance for what a driver takes from each process on each GPU."""
        return _DRIVER_CONTEXT_MIB.get(self.backend, 0) * MIB

    @property
    def batch_limits(self) -> list[dict[str, Any]]:
        rows = (row for row in table("batches")["limit"] if self.platform in row["platforms"])
        return [row for row in rows if row["backend"] == self.backend]

    @property
    def one_slot_reason(self) -> str | None:
        """See issues 25992 and 27579 of ggml-org/llama.cpp."""
        if self.backend == "rocm" and self.platform.startswith("strix-halo"):
            return "with several slots, ROCm on Strix Halo has mixed up the answers to requests"
        return None

    @property
    def usable_ram_bytes(self) -> int:
        left = max(self.ram_bytes - max(self.ram_reserve_bytes, self.ram_held_bytes), 0)
        limits = (left, self.ram_cap_bytes, self.ceiling.ram_bytes if self.ceiling else None)
        return min(limit for limit in limits if limit is not None)

    @property
    def usable_gpu_bytes(self) -> tuple[int, ...]:
        free = tuple(max(gpu.total_bytes - gpu.held_bytes, 0) for gpu in self.gpus)
        if self.ceiling and self.ceiling.gpu_bytes:
            free = tuple(map(min, free, self.ceiling.gpu_bytes))
        return tuple(min(size, self.usable_ram_bytes) for size in free) if self.unified else free

    def without_gpus(self) -> Self:
        """The machine as a model on its CPU sees it."""
        if not self.gpus:
            return self
        buses = (Bus(gb_s=self.ram_gb_s),) if self.ram_gb_s else ()
        return self.replace(
            platform="cpu", backend="cpu", gpus=(), unified=False, load_limit=None, buses=buses
        )

    def with_ample_ram(self) -> Self:
        """For finding out what more RAM would allow, and how much that takes."""
        ceiling = self.ceiling and self.ceiling.replace(ram_bytes=None)
        return self.replace(ram_bytes=2**50, ram_cap_bytes=None, ram_assumed=False, ceiling=ceiling)

    def free_to_scheduler(self, gpu_free_bytes: int, ram_taken_bytes: int) -> int:
        """Beside a loaded model, Ollama holds an integrated GPU to free RAM, carve-out or not."""
        ram_free_bytes = self.usable_ram_bytes - ram_taken_bytes
        return min(gpu_free_bytes, ram_free_bytes) if self.carved_out else gpu_free_bytes

    @property
    def usable_bytes(self) -> int:
        """The memory that models run in, before the engine's margins."""
        return sum(self.usable_gpu_bytes) if self.gpus else self.usable_ram_bytes
