"""What the Vulkan backend needs of a host."""

import re
from collections.abc import Iterator

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.strix_halo.facts import Amd
from ollama_deploy.survey import Survey
from ollama_deploy.versions import parse_version

PACKAGES = ("mesa-vulkan-drivers", "vulkan-tools")
FIRST_RELEASE = "0.12.11"
# The name differs between Mesa's releases, so only these are compared.
RADV_ON_STRIX_HALO = {"vendorID": "0x1002", "deviceID": "0x1586", "driverID": "DRIVER_ID_MESA_RADV"}


def require_radv(amd: Amd, survey: Survey) -> None:
    """vulkaninfo succeeds with no GPU at all, listing llvmpipe, which draws on the CPU."""
    summary = amd.vulkan or ""
    devices = [
        dict(re.findall(r"^\s*(\w+)\s*= (.*?)\s*$", block, re.MULTILINE))
        for block in re.split(r"^\s*GPU\d+:", summary, flags=re.MULTILINE)[1:]
    ]
    if any(RADV_ON_STRIX_HALO.items() <= device.items() for device in devices):
        return
    if names := [device.get("deviceName", "an unnamed device") for device in devices]:
        found = f"lists only {', '.join(names)}"
    else:
        found = f"lists no device and ends with {summary.strip()[-200:]!r}"
    if "amdvlk" in survey.packages:
        remedy = "Remove the amdvlk package, which displaces it."
    elif not amd.has_render_node:
        remedy = "/dev/dri has no render node: see `journalctl -k | grep amdgpu`."
    else:
        remedy = (
            "Check that the render group may read and write /dev/dri/renderD*, and upgrade "
            "mesa-vulkan-drivers."
        )
    raise DeployError(
        f"Mesa's RADV driver does not see the GPU: as the user {survey.account.name}, "
        f"`vulkaninfo --summary` {found}. Models would run on the CPU. {remedy}"
    )


def require_release(version: str) -> None:
    if parse_version(version) < parse_version(FIRST_RELEASE):
        raise DeployError(
            f"Ollama {version} has no Vulkan backend. "
            f"Set ollama_version to {FIRST_RELEASE} or later."
        )


def notes(survey: Survey) -> Iterator[str]:
    if "amdvlk" in survey.packages:
        yield "The amdvlk package can displace Mesa's RADV driver, and is slower. Remove it."
