"""What is wrong with the driver, and what may be done about it.

A flavour is a driver's name within Ubuntu's package names: 580, 580-server or 580-server-open.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms.nvidia.facts import Card, Facts, pci_devices
from ollama_deploy.survey import Survey

# Ollama's floors, from its discover/cuda_compat.go.
OLDEST_DRIVER = 550
OLDEST_DRIVER_BEFORE_VOLTA = 570
VOLTA, TURING = (7, 0), (7, 5)
LAST_BRANCH_BEFORE_TURING = 580
FIRST_BLACKWELL_DEVICE = "2900"  # from this PCI id on, only the open kernel modules work

ON_REQUEST = "or, on Ubuntu, set ollama_install_driver: true"


class Fault(NamedTuple):
    found: str
    remedy: str
    reboot_cures: bool = False
    lacks_module: bool = False  # so no reboot can load one


class Repair(NamedTuple):
    install: dict[str, Any] | None  # for the task file; None if a reboot is the cure
    note: str
    failure: str  # to report if the fault is still there afterwards


def fault_without_cards(facts: Facts, survey: Survey) -> Fault:
    loaded = re.search(r"\d+\.\d+(\.\d+)?", facts.kernel_driver)
    utilities = _utilities_without_module(survey)
    # A loaded module of the same branch came from elsewhere, such as a build from source.
    if utilities and not (loaded and loaded[0].partition(".")[0] in utilities.split("-")):
        return Fault(
            f"NVIDIA's driver is half installed: {utilities} is there, but no package with its "
            "kernel module.",
            f"Install that driver's linux-modules-nvidia or nvidia-dkms package, {ON_REQUEST}.",
            lacks_module=True,
        )
    if facts.smi is None and loaded:
        return Fault(
            f"NVIDIA driver {loaded[0]} is loaded, but nvidia-smi is not installed.",
            f"Install the nvidia-utils package of that driver, {ON_REQUEST}.",
        )
    if facts.smi is None:
        return Fault(
            "This host has an NVIDIA GPU but no driver: nvidia-smi is not installed.",
            f"Choose an image that has driver {OLDEST_DRIVER} or newer, install one, {ON_REQUEST}.",
        )
    said = " ".join(facts.smi.complaint.split())
    if "version mismatch" in said:
        library = re.search(r"library version: (\S+)", said)
        return Fault(
            f"NVIDIA driver/library version mismatch: the kernel runs "
            f"{loaded[0] if loaded else 'one version'} and the libraries are "
            f"{library[1] if library else 'another'}, as happens after an automatic upgrade.",
            "If a reboot does not clear it, reinstall the driver's packages at one version.",
            reboot_cures=True,
        )
    if "nouveau" in facts.modules:
        return Fault(
            "The nouveau module holds the GPU, so NVIDIA's driver cannot.",
            "Put `blacklist nouveau` in a file in /etc/modprobe.d, run `update-initramfs -u`, "
            "and reboot.",
        )
    if "couldn't communicate" in said:
        return Fault(
            "NVIDIA's kernel module is not loaded: nvidia-smi couldn't communicate with it.",
            "Run `modprobe nvidia` there to load it or see why not, such as Secure Boot or a "
            f"kernel that it was not built for. Reboot, reinstall the driver, {ON_REQUEST}.",
        )
    if "No devices were found" in said:
        return Fault(
            "nvidia-smi says: No devices were found.",
            "A Blackwell card needs the driver's -open package. For any other, see "
            "`dmesg | grep NVRM`, and reboot or ask the provider for another machine.",
        )
    return Fault(
        f"nvidia-smi lists no GPU ({said or 'it prints nothing'}).",
        f"Reboot, reinstall the driver, {ON_REQUEST}.",
    )


def fault_of_age(cards: Sequence[Card]) -> Fault | None:
    card = max(cards, key=_floor)
    branch = card.driver.partition(".")[0]
    if not branch.isdecimal() or int(branch) >= _floor(card):
        return None
    return Fault(
        f"NVIDIA driver {card.driver} is too old: for {card}, Ollama needs {_floor(card)} or "
        "newer, and would run on the CPU.",
        f"Choose a newer image, upgrade the driver, {ON_REQUEST}.",
    )


def repair(
    fault: Fault, cards: Sequence[Card], facts: Facts, survey: Survey, settings: Settings
) -> Repair:
    """Raises the fault unless the inventory allows what may cure it."""
    failure = f"{fault.found} {fault.remedy}"
    if facts.wsl:
        said = " ".join(facts.smi.complaint.split()) if facts.smi else ""
        found = fault.found if cards else f"nvidia-smi lists no GPU ({said or 'it is silent'})."
        raise DeployError(
            f"{found} WSL2 uses the driver of Windows, and one installed in Linux would break it. "
            "Update NVIDIA's driver in Windows, and run `wsl --shutdown` there. To do without the "
            "GPU, set ollama_backend: cpu."
        )
    if fault.reboot_cures or (facts.has_new_driver and not fault.lacks_module):
        if settings.allow_reboot:
            note = f"{fault.found} The host will be rebooted."
            return Repair(None, note, f"A reboot did not help. {failure}")
        found = fault.found if fault.reboot_cures else "The new NVIDIA driver is not loaded yet."
        raise DeployError(
            f"{found} Reboot the host and run again, or set ollama_allow_reboot: true."
        )
    if not settings.install_driver:
        raise DeployError(f"{failure} To do without the GPU, set ollama_backend: cpu.")
    if survey.system.id != "ubuntu":
        raise DeployError(
            f"{fault.found} ollama_install_driver works only on Ubuntu, and this host runs "
            f"{survey.system.name}. Install driver {OLDEST_DRIVER} or newer yourself."
        )
    install = _install(cards, facts, survey, settings.driver_branch, failure)
    note = f"{fault.found} {install['driver']} will be installed, which may need a reboot."
    return Repair(install, note, failure)


def _floor(card: Card) -> int:
    return OLDEST_DRIVER_BEFORE_VOLTA if card.compute and card.compute < VOLTA else OLDEST_DRIVER


def _install(
    cards: Sequence[Card], facts: Facts, survey: Survey, branch: str, failure: str
) -> dict[str, Any]:
    parts = re.fullmatch(r"(\d{3})(-server)?(-open)?", branch)
    floor = max(map(_floor, cards), default=OLDEST_DRIVER)
    if not parts or int(parts[1]) < floor:
        raise BadInputError(
            f"ollama_driver_branch is '{branch}'. Give a branch of {floor} or newer, such as "
            "580-server; `ubuntu-drivers list --gpgpu` shows what the host is offered."
        )
    number, server = parts[1], parts[2] or ""
    old = next((card for card in cards if card.compute and card.compute < TURING), None)
    if old and (parts[3] or int(number) > LAST_BRANCH_BEFORE_TURING):
        raise BadInputError(
            f"Driver {branch} does not support {old}. "
            f"Set ollama_driver_branch: {LAST_BRANCH_BEFORE_TURING}-server."
        )
    blackwell = any(found.device >= FIRST_BLACKWELL_DEVICE for found in pci_devices(survey))
    fabric = [f"nvidia-fabricmanager-{number}", f"libnvidia-nscq-{number}"]
    flavour = f"{number}{server}{'-open' if blackwell or parts[3] else ''}"
    utilities = f"nvidia-utils-{number}{server}"
    if utilities in survey.packages and _module_packages(flavour, survey):
        raise DeployError(_nothing_to_install(flavour, survey, failure))
    return {
        "driver": f"nvidia:{flavour}",  # as ubuntu-drivers names it
        "packages": (utilities, *(fabric if facts.switches else ())),  # that it leaves out
        "module_pattern": module_pattern(flavour),  # shows afterwards whether it succeeded
    }


def _nothing_to_install(flavour: str, survey: Survey, failure: str) -> str:
    """Why a driver whose packages are all installed does not work."""
    kernel, names = survey.system.kernel, _module_packages(flavour, survey)
    built_for = [found[1] for name in names if (found := re.search(r"-(\d+\.\d+\.\d+-.+)", name))]
    if not built_for or kernel in built_for or f"nvidia-dkms-{flavour}" in names:
        return f"nvidia:{flavour} is already installed. {failure}"
    return (
        f"nvidia:{flavour} has a kernel module only for {', '.join(built_for)}, and the host runs "
        f"{kernel}. Boot that kernel, or install linux-modules-nvidia-{flavour}-{kernel} or "
        f"nvidia-dkms-{flavour}."
    )


def module_pattern(flavour: str) -> str:
    """The kernel module's package: built by DKMS, or prebuilt for the kernel in its name."""
    return rf"nvidia-dkms-{flavour}|linux-modules-nvidia-{flavour}-(?!server|open).+"


def _module_packages(flavour: str, survey: Survey) -> list[str]:
    return sorted(name for name in survey.packages if re.fullmatch(module_pattern(flavour), name))


def _utilities_without_module(survey: Survey) -> str | None:
    """The closed and the open module share their utilities, so either will do."""
    for name in survey.packages:
        found = re.fullmatch(r"nvidia-utils-(\d+(-server)?)", name)
        if found and not _module_packages(f"{found[1]}(-open)?", survey):
            return name
    return None
