"""What is reported to fail on this chip: kernels, firmware, releases and models."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Variant
from ollama_deploy.platforms import Planned
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.platforms.amdgpu.kernel import is_recent, requested_package, upgrade_advice
from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.survey import Survey
from ollama_deploy.tables import table
from ollama_deploy.versions import parse_version

BAD_MES_VERSION = 0x83
MES_VERSION_MASK = 0xFFF
BAD_FIRMWARE_RELEASE = "20251125"
FIRMWARE_PACKAGES = ("linux-firmware-amd-graphics", "firmware-amd-graphics", "linux-firmware")


class KnownIssue(Frozen):
    backend: Literal["vulkan", "rocm"]
    releases: tuple[str, str] | None = None
    name: str = ""
    families: tuple[str, ...] = ()
    symptom: str
    sources: tuple[str, ...]

    def affects(self, variant: Variant, version: str) -> bool:
        first, last = map(parse_version, self.releases or (version, version))
        named = re.search(self.name, variant.tag, re.IGNORECASE) is not None
        in_family = not self.families or variant.family in self.families
        return named and in_family and first <= parse_version(version) <= last


@cache
def known_issues() -> tuple[KnownIssue, ...]:
    return tuple(KnownIssue(**entry) for entry in table("strix_halo_issues")["issue"])


def known_faults(planned: Planned, backend: Backend) -> Iterator[str]:
    for issue in known_issues():
        tags = [tag for tag, v in planned.variants.items() if issue.affects(v, planned.version)]
        if issue.backend == backend and tags:
            subject = ", ".join(tags) if issue.name or issue.families else "any model"
            span = " to ".join(issue.releases or ())
            other_release = f" Choose an ollama_version outside {span}." if span else ""
            yield (
                f"With Ollama {planned.version} and the {backend} backend on this chip, {subject} "
                f"is reported to {issue.symptom} (see {issue.sources[0]}).{other_release}"
            )


def refuse_or_note(found: Iterable[str], settings: Settings) -> list[str]:
    faults = list(found)
    if faults and not settings.allow_known_issues:
        other = "vulkan" if settings.backend == "rocm" else "rocm"
        way_out = (
            f"To avoid this, set ollama_backend: {other}. To try anyway, set "
            "ollama_allow_known_issues: true."
        )
        raise DeployError("\n".join([*faults, way_out]))
    return [f"{fault} ollama_allow_known_issues lets the run go on." for fault in faults]


def rocm_faults(amd: Amd, survey: Survey, settings: Settings) -> Iterator[str]:
    """These are in code that only ROCm uses."""
    system = survey.system
    if not is_recent(system) and not requested_package(system, settings):
        yield (
            f"Kernel {system.kernel} lacks fixes that ROCm needs on this chip. They are in 6.18.4, "
            f"and in Ubuntu's 6.17.0-19 (HWE) and 6.14.0-1018 (OEM). {upgrade_advice(system)}"
        )
    if _has_bad_firmware(amd, survey):
        yield (
            f"The GPU's firmware (MES {BAD_MES_VERSION:#x}, as in linux-firmware "
            f"{BAD_FIRMWARE_RELEASE}) breaks ROCm on every kernel. {_firmware_advice(survey)}"
        )


def _has_bad_firmware(amd: Amd, survey: Survey) -> bool:
    """What is loaded decides, since Ubuntu backports firmware without changing the date."""
    if amd.mes_version:
        return amd.mes_version & MES_VERSION_MASK == BAD_MES_VERSION
    return any(BAD_FIRMWARE_RELEASE in survey.packages.get(name, "") for name in FIRMWARE_PACKAGES)


def _firmware_advice(survey: Survey) -> str:
    if "amdgpu-dkms-firmware" in survey.packages:
        return "Remove amdgpu-dkms-firmware, which overrides the distribution's, and reboot."
    package = next((n for n in FIRMWARE_PACKAGES if n in survey.packages), "linux-firmware")
    return f"Upgrade {package} (upstream's 20260110 is good), and reboot."
