"""What the next boot should bring, and whether the run reboots, stops or goes on without it."""

from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import Platform
from ollama_deploy.platforms.amdgpu import carve_out, gtt, job_timeout, kernel
from ollama_deploy.platforms.amdgpu.facts import Amd, BootRequest, Change
from ollama_deploy.survey import Survey
from ollama_deploy.units import format_list

IOMMU_OFF = "amd_iommu=off"


class NextBoot:
    def __init__(self, amd: Amd, survey: Survey, settings: Settings) -> None:
        self.boot = amd.boot
        self.carve_out = carve_out.choose(amd, settings.uma_carve_out)
        carved_bytes = self.carve_out.size_bytes
        self.ram_bytes = carve_out.ram_with(carved_bytes, amd, survey.memory.total_bytes)
        self.limit = gtt.choose(amd, settings.gtt_size, self.ram_bytes, carved_bytes)
        iommu = [IOMMU_OFF] if settings.iommu_off else []
        options = (*self.limit.options, *iommu, *job_timeout.options(amd.boot))
        self.request = BootRequest(
            options=options if amd.boot.has_grub else (),
            carve_out=self.carve_out.option,
            kernel=kernel.requested_package(survey.system, settings),
        )
        self.changes = [
            *kernel.changes(amd, survey.system, settings),
            *carve_out.changes(self.carve_out, amd),
            *gtt.changes(self.limit, amd),
            *job_timeout.changes(amd.boot),
        ]
        if settings.iommu_off and IOMMU_OFF not in amd.boot.command_line:
            remedy = f"Add {IOMMU_OFF} to the kernel's command line in your boot loader."
            self.changes.append(Change(IOMMU_OFF, remedy))
        self.is_asked_for = self.request != BootRequest()
        differs = self.request != amd.boot.request
        self.needs_writing = differs if self.is_asked_for else amd.boot.has_our_files

    def steer(self, platform: Platform, *, fits_now: bool, allow_reboot: bool) -> Platform:
        """For a host that still lacks some of the changes."""
        needed = [change for change in self.changes if not change.optional]
        can_wait = not needed or (fits_now and not any(change.essential for change in needed))
        subjects = _subjects(self.changes)
        if not (self.is_asked_for and (self.needs_writing or self.boot.awaiting_reboot)):
            # Another reboot would end the same way.
            what = (
                f"The host was rebooted, but {subjects} did not take effect."
                if self.is_asked_for
                else f"This host has no update-grub, so the run cannot set {subjects}."
            )
            problem = " ".join([what, *(change.diagnosis for change in needed or self.changes)])
            if not can_wait:
                raise DeployError(problem)
            return platform.replace(notes=(*platform.notes, f"{problem} The plan fits meanwhile."))

        stop = (
            f"Reboot the host, then run the same command again. The plan needs {_subjects(needed)}"
            ", which the next boot will bring. No model has been pulled, and Ollama has not been "
            "touched."
        )
        if allow_reboot:
            outlook = "The run reboots the host."
        elif can_wait:
            outlook = "The plan fits meanwhile, so reboot when it suits you."
        else:
            outlook = "The run stops before the pull, unless ollama_allow_reboot is true."
        notes = (*platform.notes, f"It takes a reboot to get {subjects}. {outlook}")
        return platform.replace(reboot=allow_reboot, stop=None if can_wait else stop, notes=notes)


def _subjects(changes: Sequence[Change]) -> str:
    return format_list(change.subject for change in changes)
