"""What the next boot should bring, and whether the run reboots, stops or goes on without it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.strix_halo import carve_out, gtt, job_timeout, kernel
from ollama_deploy.platforms.strix_halo.change import Change
from ollama_deploy.platforms.strix_halo.facts import Amd, BootRequest
from ollama_deploy.survey import Survey

IOMMU_OFF = "amd_iommu=off"


class Course(NamedTuple):
    reboot: bool = False
    stop: str | None = None  # the instruction to end the run with, unless it has rebooted
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class NextBoot:
    amd: Amd
    ram_bytes: int
    carve_out: carve_out.CarveOut
    limit: gtt.Limit
    request: BootRequest
    changes: tuple[Change, ...]

    @property
    def needs_writing(self) -> bool:
        boot = self.amd.boot
        return boot.has_our_files if self.request == BootRequest() else self.request != boot.request

    def course(self, *, fits_now: bool, allow_reboot: bool) -> Course:
        if not self.changes:
            return Course()
        needed = [change for change in self.changes if not change.optional]
        can_wait = not needed or (fits_now and not any(change.essential for change in needed))
        subjects = _subjects(self.changes)
        is_asked_for = self.request != BootRequest()
        if not (is_asked_for and (self.needs_writing or self.amd.boot.awaiting_reboot)):
            # Another reboot would end the same way.
            what = (
                f"The host was rebooted, but {subjects} did not take effect."
                if is_asked_for
                else f"This host has no update-grub, so the run cannot set {subjects}."
            )
            problem = " ".join([what, *(change.diagnosis for change in needed or self.changes)])
            if not can_wait:
                raise DeployError(problem)
            return Course(notes=(f"{problem} The plan fits meanwhile.",))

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
        note = f"It takes a reboot to get {subjects}. {outlook}"
        return Course(allow_reboot, None if can_wait else stop, (note,))


def foresee(amd: Amd, survey: Survey, settings: Settings) -> NextBoot:
    wanted = carve_out.choose(amd, settings.uma_carve_out)
    ram_bytes = carve_out.ram_with(wanted.size_bytes, amd, survey.memory.total_bytes)
    limit = gtt.choose(amd, settings.gtt_size, ram_bytes, wanted.size_bytes)
    options = (*limit.options, *([IOMMU_OFF] if settings.iommu_off else []))
    options += job_timeout.options(amd.boot)
    request = BootRequest(
        options=options if amd.boot.has_grub else (),
        carve_out=wanted.option,
        kernel=kernel.requested_package(survey.system, settings),
    )
    changes = (
        *_kernel_changes(request, amd, survey, settings),
        *carve_out.changes(wanted, amd),
        *gtt.changes(limit, amd),
        *job_timeout.changes(amd.boot),
    )
    if settings.iommu_off and IOMMU_OFF not in amd.boot.command_line:
        changes += (Change(IOMMU_OFF, f"Add {IOMMU_OFF} in the boot loader that starts it."),)
    return NextBoot(amd, ram_bytes, wanted, limit, request, changes)


def _subjects(changes: Sequence[Change]) -> str:
    subjects = [change.subject for change in changes]
    return " and ".join(filter(None, [", ".join(subjects[:-1]), *subjects[-1:]]))


def _kernel_changes(
    request: BootRequest, amd: Amd, survey: Survey, settings: Settings
) -> Iterator[Change]:
    if request.kernel and not kernel.is_recent(survey.system):
        yield Change(
            f"the kernel of {request.kernel}",
            f"It still runs {survey.system.kernel}. Remove that kernel, or choose the other in "
            "GRUB's menu.",
            essential=settings.backend == "rocm" or not amd.has_driver,
        )
