"""What Vulkan and ROCm each need of a host.

Ollama's archive brings all of ROCm but the driver. Vulkan comes from the host's Mesa.
"""

import re

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import AMD, Platform
from ollama_deploy.platforms.amdgpu import kernel
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.sizing.hardware import Backend, Hardware
from ollama_deploy.survey import ReleaseFacts, Survey
from ollama_deploy.versions import parse_version

BACKENDS = ("vulkan", "rocm")
GROUPS = ("render", "video")
DEVICE_NODES = {"vulkan": ("/dev/dri/renderD*",), "rocm": ("/dev/dri/renderD*", "/dev/kfd")}
VULKAN_PACKAGES = ("mesa-vulkan-drivers", "vulkan-tools")
VULKAN_SINCE = "0.12.11"
AMDVLK_NOTE = "The amdvlk package can displace Mesa's RADV driver, and is slower. Remove it."


def backend_of(settings: Settings) -> Backend:
    return "rocm" if settings.backend == "rocm" else "vulkan"


def platform_for(kind: str, hardware: Hardware, survey: Survey, settings: Settings) -> Platform:
    """With all that lets the server open the GPU."""
    needs_mesa = _needs_mesa(settings)
    return Platform(
        kind=kind,
        hardware=hardware,
        packages=tuple(p for p in VULKAN_PACKAGES if needs_mesa and p not in survey.packages),
        groups=GROUPS if settings.route == "native" else (),
        device_nodes=DEVICE_NODES[hardware.backend],
        compose_lines=(
            "devices:",
            "  - /dev/dri",
            *["  - /dev/kfd"] * (settings.backend == "rocm"),
        ),
        notes=(AMDVLK_NOTE,) if needs_mesa and "amdvlk" in survey.packages else (),
    )


def require_working(amd: Amd, survey: Survey, settings: Settings) -> None:
    """Vulkan can be asked only once a run has given the host Mesa and the service's user."""
    if not (amd.has_driver and (amd.has_render_node or settings.route == "native")):
        raise DeployError(driver_fault(amd, survey))
    has_groups = survey.account.exists and set(GROUPS) <= set(survey.account.groups)
    if settings.backend == "rocm":
        _require_compute_node(amd)
    elif _needs_mesa(settings) and has_groups and survey.packages.keys() >= set(VULKAN_PACKAGES):
        _require_radv(amd, survey)


def driver_fault(amd: Amd, survey: Survey) -> str:
    system = survey.system
    if amd.driver == "radeon":
        remedy = "The older radeon driver has it, which offers neither Vulkan nor ROCm."
    elif amd.driver not in ("", "amdgpu"):
        remedy = f"The {amd.driver} driver has it. Release it, and reboot."
    elif "nomodeset" in amd.boot.command_line:
        remedy = "Remove nomodeset from the boot options, and reboot."
    elif not kernel.is_recent(system):
        remedy = f"Kernel {system.kernel} may be too old for it. {kernel.upgrade_advice(system)}"
    else:
        remedy = "`journalctl -k | grep amdgpu` says why; missing firmware is the usual cause."
    return f"The amdgpu driver has not started the GPU at {amd.address}. {remedy}"


def for_release(platform: Platform, version: str, survey: Survey, settings: Settings) -> Platform:
    if settings.backend == "rocm":
        release = survey.release if settings.route == "native" else None
        variables = rocm_environment(release, version)
        return platform.replace(environment=variables | platform.environment)
    if parse_version(version) < parse_version(VULKAN_SINCE):
        raise DeployError(
            f"Ollama {version} has no Vulkan backend. "
            f"Set ollama_version to {VULKAN_SINCE} or later."
        )
    return platform


def rocm_environment(release: ReleaseFacts | None, version: str) -> dict[str, str]:
    """OLLAMA_LLM_LIBRARY must name the release's own ROCm folder, or Ollama skips every GPU.

    Unset, ROCm is still found. So it is unset in a container, and until the release is installed.
    """
    variables = {}
    if parse_version(version) == LLAMA_SERVER_SINCE:  # the one release that would skip a Strix Halo
        variables["OLLAMA_IGPU_ENABLE"] = "1"
    if release and release.version == version and not release.damage:
        # Unpacking one release over another leaves the directories of both.
        found = sorted(
            (n for n in release.libraries if n.startswith("rocm")), key=kernel.numbers_in
        )
        if found:
            is_numbered = parse_version(version) >= LLAMA_SERVER_SINCE
            variables["OLLAMA_LLM_LIBRARY"] = found[-1 if is_numbered else 0]
    return variables


def _needs_mesa(settings: Settings) -> bool:
    return settings.backend != "rocm" and settings.route == "native"  # The image brings its own.


def _require_radv(amd: Amd, survey: Survey) -> None:
    """vulkaninfo succeeds with no GPU at all, listing llvmpipe, which draws on the CPU."""
    summary = amd.vulkan or ""
    devices = [
        dict(re.findall(r"^\s*(\w+)\s*= (.*?)\s*$", block, re.MULTILINE))
        for block in re.split(r"^\s*GPU\d+:", summary, flags=re.MULTILINE)[1:]
    ]
    # The name differs between Mesa's releases, so only these are compared.
    radv = {
        "vendorID": f"0x{AMD}",
        "deviceID": f"0x{amd.device}",
        "driverID": "DRIVER_ID_MESA_RADV",
    }
    if any(radv.items() <= device.items() for device in devices):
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


def _require_compute_node(amd: Amd) -> None:
    if not amd.has_kfd:
        found = "/dev/kfd does not exist"
    elif amd.node is None:
        found = f"/sys/class/kfd lists no node for the GPU at {amd.address}"
    else:
        return
    raise DeployError(
        f"ROCm cannot reach the GPU: {found}. `journalctl -k | grep -i kfd` says why. "
        "Repair that, or set ollama_backend: vulkan."
    )
