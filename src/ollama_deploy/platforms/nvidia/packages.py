"""What Ubuntu's installed packages say of the driver's kernel module.

A flavour is a driver's name within its packages' names: 580, 580-server or 580-server-open.
"""

import re
from collections.abc import Collection


def module_pattern(flavour: str) -> str:
    """Built on the host by DKMS, or prebuilt for the kernel that ends the name."""
    return rf"nvidia-dkms-{flavour}|linux-modules-nvidia-{flavour}-(?!server|open).+"


def module_packages(flavour: str, installed: Collection[str]) -> list[str]:
    return sorted(name for name in installed if re.fullmatch(module_pattern(flavour), name))


def utilities_without_module(installed: Collection[str]) -> str | None:
    """The closed and the open module share their utilities, so either will do."""
    for name in installed:
        found = re.fullmatch(r"nvidia-utils-(\d+(-server)?)", name)
        if found and not module_packages(f"{found[1]}(-open)?", installed):
            return name
    return None


def built_for_other_kernels(flavour: str, installed: Collection[str], kernel: str) -> list[str]:
    """The kernels that have a prebuilt module, if the running one has no module of either kind."""
    names = module_packages(flavour, installed)
    kernels = [found[1] for name in names if (found := re.search(r"-(\d+\.\d+\.\d+-.+)", name))]
    return [] if kernel in kernels or f"nvidia-dkms-{flavour}" in names else kernels
