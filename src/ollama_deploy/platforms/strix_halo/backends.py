"""What Vulkan and ROCm each need of a host, and what is reported to fail on them.

Ollama's archive brings all of ROCm but the driver. Vulkan comes from the host's Mesa.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.description import Variant
from ollama_deploy.platforms import Planned
from ollama_deploy.platforms.strix_halo.facts import Amd
from ollama_deploy.platforms.strix_halo.kernel import numbers_in
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.survey import ReleaseFacts, Survey
from ollama_deploy.tables import table
from ollama_deploy.versions import parse_version

VULKAN_PACKAGES = ("mesa-vulkan-drivers", "vulkan-tools")
VULKAN_SINCE = "0.12.11"
# The name differs between Mesa's releases, so only these are compared.
RADV_ON_STRIX_HALO = {"vendorID": "0x1002", "deviceID": "0x1586", "driverID": "DRIVER_ID_MESA_RADV"}
# Vulkan offers every vendor's GPU, and numbers them in no fixed order. So its loader is told to
# skip NVIDIA's drivers, and Mesa to show only this device. ROCm sees no other vendor's.
ONLY_STRIX_HALO = {
    "VK_LOADER_DRIVERS_DISABLE": "*nvidia*,*nouveau*",
    "MESA_VK_DEVICE_SELECT": "1002:1586!",
}

AMDVLK_NOTE = "The amdvlk package can displace Mesa's RADV driver, and is slower. Remove it."
GFX1151 = 110501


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


def require_vulkan_release(version: str) -> None:
    if parse_version(version) < parse_version(VULKAN_SINCE):
        raise DeployError(
            f"Ollama {version} has no Vulkan backend. "
            f"Set ollama_version to {VULKAN_SINCE} or later."
        )


def require_compute_node(amd: Amd) -> None:
    if not amd.has_kfd:
        found = "/dev/kfd does not exist"
    elif GFX1151 not in amd.gfx_targets:
        found = f"/sys/class/kfd lists no gfx1151 node (gfx_target_version {GFX1151})"
    else:
        return
    raise DeployError(
        f"ROCm cannot reach the GPU: {found}. `journalctl -k | grep -i kfd` says why. "
        "Repair that, or set ollama_backend: vulkan."
    )


def rocm_environment(release: ReleaseFacts | None, version: str) -> dict[str, str]:
    """OLLAMA_LLM_LIBRARY must name the release's own ROCm folder, or Ollama skips every GPU.

    Unset, ROCm is still found. So it is unset in a container, and until the release is installed.
    """
    variables = {}
    if parse_version(version) == LLAMA_SERVER_SINCE:  # the one release that would skip this GPU
        variables["OLLAMA_IGPU_ENABLE"] = "1"
    if release and release.version == version and not release.damage:
        # Unpacking one release over another leaves the directories of both.
        found = sorted((n for n in release.libraries if n.startswith("rocm")), key=numbers_in)
        if found:
            is_numbered = parse_version(version) >= LLAMA_SERVER_SINCE
            variables["OLLAMA_LLM_LIBRARY"] = found[-1 if is_numbered else 0]
    return variables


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
