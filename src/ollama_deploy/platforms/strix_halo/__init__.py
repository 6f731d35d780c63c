"""Hosts with an AMD Strix Halo."""

from collections.abc import Iterable

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import AMD, Planned, Platform
from ollama_deploy.platforms.strix_halo import backends, carve_out, gtt, job_timeout, kernel, memory
from ollama_deploy.platforms.strix_halo.facts import Amd
from ollama_deploy.platforms.strix_halo.next_boot import NextBoot
from ollama_deploy.sizing.hardware import Backend, Hardware
from ollama_deploy.sizing.machines import strix_halo_hardware
from ollama_deploy.survey import Survey

NAME = "a Strix Halo (1002:1586)"
BACKENDS = ("vulkan", "rocm")
GROUPS = ("render", "video")
DEVICE_NODES = {"vulkan": ("/dev/dri/renderD*",), "rocm": ("/dev/dri/renderD*", "/dev/kfd")}


def is_present(survey: Survey) -> bool:
    return any((gpu.vendor, gpu.device) == (AMD, "1586") for gpu in survey.gpus)


def assess(survey: Survey, settings: Settings) -> Platform:
    amd, backend = Amd.model_validate(survey.amd), _backend(settings)
    next_boot = NextBoot(amd, survey, settings)
    needs_mesa = backend == "vulkan" and settings.route == "native"  # The image brings its own.
    mesa = [name for name in backends.VULKAN_PACKAGES if needs_mesa and name not in survey.packages]
    faults = kernel.rocm_faults(amd, survey, settings)
    if backend == "rocm":
        notes = _refuse_or_note(faults, settings)
    else:
        notes = [f"{fault} Vulkan is not known to be affected." for fault in faults]
    if needs_mesa and "amdvlk" in survey.packages:
        notes.append(backends.AMDVLK_NOTE)
    # If the kernel is about to be replaced, the GPU is checked only after the reboot.
    if not next_boot.request.kernel or kernel.is_recent(survey.system):
        _require_driver(amd, survey, settings)
        has_groups = survey.account.exists and set(GROUPS) <= set(survey.account.groups)
        if backend == "rocm":
            backends.require_compute_node(amd)
        elif needs_mesa and not mesa and has_groups:
            backends.require_radv(amd, survey)

    sizes = (next_boot.ram_bytes, next_boot.limit.size_bytes, next_boot.carve_out.size_bytes)
    idle = _hardware(*sizes, settings)
    notes += carve_out.notes(next_boot.carve_out, amd, survey.memory.total_bytes, idle.usable_bytes)
    notes += [*gtt.notes(next_boot.limit, amd), *job_timeout.notes(amd.boot), *memory.notes(survey)]
    request = next_boot.request.model_dump(mode="json") | {"device": amd.address}
    return Platform(
        kind="strix_halo",
        hardware=memory.with_other_programs(idle, amd, survey),
        environment=backends.ONLY_STRIX_HALO if len(survey.gpus) > 1 or survey.nvidia else {},
        packages=(*mesa, *kernel.missing_packages(survey, settings)),
        groups=GROUPS if settings.route == "native" else (),
        device_nodes=DEVICE_NODES[backend],
        compose_lines=("devices:", "  - /dev/dri", *["  - /dev/kfd"] * (backend == "rocm")),
        notes=tuple(notes),
        tasks={"boot": request} if next_boot.needs_writing else {},
    )


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    amd, backend = Amd.model_validate(survey.amd), _backend(settings)
    notes = _refuse_or_note(backends.known_faults(planned, backend), settings)
    platform = platform.replace(notes=(*platform.notes, *notes))
    if backend == "rocm":
        release = survey.release if settings.route == "native" else None
        platform = platform.replace(environment=backends.rocm_environment(release, planned.version))
    else:
        backends.require_vulkan_release(planned.version)

    next_boot = NextBoot(amd, survey, settings)
    if not next_boot.changes:
        return platform
    fits_now = _fits_now(planned, amd, survey, settings)
    return next_boot.steer(platform, fits_now=fits_now, allow_reboot=settings.allow_reboot)


def _backend(settings: Settings) -> Backend:
    return "rocm" if settings.backend == "rocm" else "vulkan"


def _hardware(ram_bytes: int, limit_bytes: int, carved_bytes: int, settings: Settings) -> Hardware:
    backend = _backend(settings)
    hardware = strix_halo_hardware(ram_bytes, backend, limit_bytes, carved_bytes, settings.max_load)
    limit = hardware.load_limit
    named = limit and limit.replace(reason=f"{limit.reason} (see ollama_max_load)")
    return hardware.replace(load_limit=named)


def _fits_now(planned: Planned, amd: Amd, survey: Survey, settings: Settings) -> bool:
    """Whether the same plan fits before the reboot. A smaller one would be pulled for nothing."""
    now = _hardware(survey.memory.total_bytes, amd.limit_bytes, amd.vram_total_bytes or 0, settings)
    trial = planned.plan_for(memory.with_other_programs(now, amd, survey))
    decisions = {"models", "parallel", "kv_cache_type"}
    kept, wanted = (plan.choices().model_dump(include=decisions) for plan in (trial, planned.plan))
    return trial.fits and kept == wanted


def _require_driver(amd: Amd, survey: Survey, settings: Settings) -> None:
    system = survey.system
    if amd.has_driver and (amd.has_render_node or settings.route == "native"):
        return
    if "nomodeset" in amd.boot.command_line:
        remedy = "Remove nomodeset from the boot options, and reboot."
    elif not kernel.is_recent(system):
        remedy = f"Kernel {system.kernel} may be too old for it. {kernel.upgrade_advice(system)}"
    else:
        remedy = "`journalctl -k | grep amdgpu` says why; missing firmware is the usual cause."
    raise DeployError(f"The amdgpu driver has not started the GPU at {amd.address}. {remedy}")


def _refuse_or_note(found: Iterable[str], settings: Settings) -> list[str]:
    faults = list(found)
    if faults and not settings.allow_known_issues:
        other = "vulkan" if settings.backend == "rocm" else "rocm"
        way_out = (
            f"To avoid this, set ollama_backend: {other}. To try anyway, set "
            "ollama_allow_known_issues: true."
        )
        raise DeployError("\n".join([*faults, way_out]))
    return [f"{fault} ollama_allow_known_issues lets the run go on." for fault in faults]
