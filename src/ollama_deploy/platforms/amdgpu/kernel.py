"""The kernel that AMD asks for on its recent integrated GPUs."""

import re
from collections.abc import Iterator

from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.amdgpu.facts import Amd, Change
from ollama_deploy.survey import Survey, System

# From AMD's "RDNA3.5 system optimization" page. A backport's number means nothing outside its own
# series and flavour: 6.17.0-1009-oem sorts above both of these and lacks the fixes.
FIXED_UPSTREAM = (6, 18, 4)
UBUNTU_BACKPORTS = {(6, 17, "generic"): 19, (6, 14, "oem"): 1018}
HWE_PACKAGES = {"24.04": "linux-generic-hwe-24.04"}
HWE_FIXED_VERSION = "6.17.0-19"


def is_recent(system: System) -> bool:
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(?:-(\d+)-(\w+))?", system.kernel)
    if found is None:
        return False
    major, minor, patch, build = (int(number or 0) for number in found.groups()[:4])
    floor = UBUNTU_BACKPORTS.get((major, minor, found[5])) if system.id == "ubuntu" else None
    return (major, minor, patch) >= FIXED_UPSTREAM or (floor is not None and build >= floor)


def requested_package(system: System, settings: Settings) -> str | None:
    return _hwe_package(system) if settings.install_hwe_kernel else None


def changes(amd: Amd, system: System, settings: Settings) -> Iterator[Change]:
    if (package := requested_package(system, settings)) and not is_recent(system):
        yield Change(
            f"the kernel of {package}",
            f"It still runs {system.kernel}. Remove that kernel, or choose the other in "
            "GRUB's menu.",
            essential=settings.backend == "rocm" or not amd.has_driver,
        )


def missing_packages(survey: Survey, settings: Settings) -> tuple[str, ...]:
    """With a minimum version, since the package may be installed and too old."""
    package = requested_package(survey.system, settings)
    if package is None or is_recent(survey.system):
        return ()
    is_installed = numbers_in(survey.packages.get(package, "")) >= numbers_in(HWE_FIXED_VERSION)
    return () if is_installed else (f"{package}>={HWE_FIXED_VERSION}",)


def upgrade_advice(system: System) -> str:
    if package := _hwe_package(system):
        return f"Install {package} and reboot, or set ollama_install_hwe_kernel: true."
    if system.id == "debian":
        return "Install linux-image-amd64 and firmware-amd-graphics from backports, and reboot."
    if system.version == "22.04":
        return "Ubuntu 22.04 packages no such kernel: upgrade to 24.04 or 26.04."
    return "Install the current linux-generic, and reboot."


def _hwe_package(system: System) -> str | None:
    return HWE_PACKAGES.get(system.version) if system.id == "ubuntu" else None


def numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
