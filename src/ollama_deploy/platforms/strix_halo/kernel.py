"""The kernel and the GPU firmware that this chip needs."""

import re
from collections.abc import Iterator

from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.strix_halo.facts import Amd, Change
from ollama_deploy.survey import Survey, System

# From AMD's "RDNA3.5 system optimization" page. A backport's number means nothing outside its own
# series and flavour: 6.17.0-1009-oem sorts above both of these and lacks the fixes.
FIXED_UPSTREAM = (6, 18, 4)
UBUNTU_BACKPORTS = {(6, 17, "generic"): 19, (6, 14, "oem"): 1018}
HWE_PACKAGES = {"24.04": "linux-generic-hwe-24.04"}
HWE_FIXED_VERSION = "6.17.0-19"

BAD_MES_VERSION = 0x83
MES_VERSION_MASK = 0xFFF
BAD_FIRMWARE_RELEASE = "20251125"
FIRMWARE_PACKAGES = ("linux-firmware-amd-graphics", "firmware-amd-graphics", "linux-firmware")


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


def _hwe_package(system: System) -> str | None:
    return HWE_PACKAGES.get(system.version) if system.id == "ubuntu" else None


def numbers_in(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
