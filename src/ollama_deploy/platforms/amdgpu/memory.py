"""The memory that models can have, once other programs have theirs."""

from collections.abc import Iterator

from ollama_deploy.platforms.amdgpu.facts import PAGE_BYTES, Amd
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.survey import Survey
from ollama_deploy.units import GIB, MIB, format_bytes

# /api/ps leaves out a runner's projector, its host buffers and the driver's own share.
UNREPORTED_BYTES_PER_MODEL = 2 * GIB
IDLE_DRIVER_BYTES = 256 * MIB


def with_other_programs(hardware: Hardware, amd: Amd, survey: Survey) -> Hardware:
    """The GPU's pages are missing from MemAvailable, yet count towards no process's size."""
    on_gpu = sum(bool(model.get("size_vram")) for model in survey.server.loaded)
    ours = survey.loaded_gpu_bytes + on_gpu * UNREPORTED_BYTES_PER_MODEL
    in_carve_out = (amd.vram_total_bytes or 0) > amd.limit_bytes
    ours_in_vram = min(ours, amd.vram_used_bytes) if in_carve_out else 0
    ours_in_gtt = min(ours - ours_in_vram, amd.gtt_used_bytes)

    [gpu] = hardware.gpus
    held_bytes = amd.gtt_used_bytes - ours_in_gtt
    if gpu.total_bytes == amd.vram_total_bytes:
        held_bytes = amd.vram_used_bytes - ours_in_vram
    if held_bytes > IDLE_DRIVER_BYTES:
        gpu = gpu.replace(held_bytes=held_bytes)

    ram_held_bytes = max(survey.ram_held_bytes - ours_in_gtt - amd.pooled_pages * PAGE_BYTES, 0)
    # The driver's pages cannot be moved, so it gets none from the kernel's contiguous area.
    cma_bytes = survey.memory.cma_free_bytes
    return hardware.replace(
        gpus=(gpu,),
        ram_held_bytes=ram_held_bytes + cma_bytes,
        ram_reserve_bytes=hardware.ram_reserve_bytes + cma_bytes,
    )


def notes(survey: Survey) -> Iterator[str]:
    if (cma_bytes := survey.memory.cma_free_bytes) > 2 * GIB:
        yield (
            f"{format_bytes(cma_bytes)} of RAM is CmaFree, and is not counted for the GPU. On "
            "Ubuntu's 7.0 kernels, the boot option kho=off may give it back."
        )
