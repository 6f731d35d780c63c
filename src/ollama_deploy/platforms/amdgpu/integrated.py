"""A GPU that draws on RAM, and the boot options that let it have more."""

from collections.abc import Callable
from dataclasses import dataclass

from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Planned, Platform
from ollama_deploy.platforms.amdgpu import backends, carve_out, gtt, job_timeout, kernel, memory
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.platforms.amdgpu.next_boot import NextBoot
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.survey import Survey


@dataclass(frozen=True)
class Integrated:
    amd: Amd
    hardware_with: Callable[[int, int | None, int], Hardware]  # RAM, GTT limit and carve-out
    survey: Survey
    settings: Settings

    def assess(self, kind: str) -> Platform:
        amd, survey, settings = self.amd, self.survey, self.settings
        boot = NextBoot(amd, survey, settings)
        # If the kernel is about to be replaced, the GPU is checked only after the reboot.
        if not boot.request.kernel or kernel.is_recent(survey.system):
            backends.require_working(amd, survey, settings)
        idle = self.hardware_with(boot.ram_bytes, boot.limit.size_bytes, boot.carve_out.size_bytes)
        hardware = memory.with_other_programs(idle, amd, survey)
        platform = backends.platform_for(kind, hardware, survey, settings)
        smallest_bytes = carve_out.smallest_bytes(amd)
        ram_then = carve_out.ram_with(smallest_bytes, amd, survey.memory.total_bytes)
        best = self.hardware_with(ram_then, None, smallest_bytes)
        request = boot.request.model_dump(mode="json") | {"device": amd.address}
        return platform.replace(
            addresses=(amd.address,),
            packages=(*platform.packages, *kernel.missing_packages(survey, settings)),
            notes=(
                *platform.notes,
                *carve_out.notes(boot.carve_out, amd, idle, best),
                *gtt.notes(boot.limit, amd),
                *job_timeout.notes(amd.boot),
                *memory.notes(survey),
            ),
            tasks={"boot": request} if boot.needs_writing else {},
        )

    def review(self, platform: Platform, planned: Planned) -> Platform:
        platform = backends.for_release(platform, planned.version, self.survey, self.settings)
        boot = NextBoot(self.amd, self.survey, self.settings)
        if not boot.changes:
            return platform
        fits_now = self._fits_now(planned)
        return boot.steer(platform, fits_now=fits_now, allow_reboot=self.settings.allow_reboot)

    def _fits_now(self, planned: Planned) -> bool:
        """Whether the same plan fits before the reboot. A smaller one would be pulled in vain."""
        amd, ram_bytes = self.amd, self.survey.memory.total_bytes
        now = self.hardware_with(ram_bytes, amd.limit_bytes, amd.vram_total_bytes or 0)
        trial = planned.plan_for(memory.with_other_programs(now, amd, self.survey))
        decisions = {"models", "parallel", "kv_cache_type"}
        kept, wanted = (p.choices().model_dump(include=decisions) for p in (trial, planned.plan))
        return trial.fits and kept == wanted
