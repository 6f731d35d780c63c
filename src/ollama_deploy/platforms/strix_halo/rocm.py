"""What the ROCm backend needs of a host. Ollama's archive brings all of ROCm but the driver."""

import re

from ollama_deploy.errors import DeployError
from ollama_deploy.platforms.strix_halo.facts import Amd
from ollama_deploy.sizing.engines import LLAMA_SERVER_SINCE
from ollama_deploy.survey import ReleaseFacts
from ollama_deploy.versions import parse_version

GFX1151 = 110501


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


def environment(release: ReleaseFacts | None, version: str) -> dict[str, str]:
    """With any name but its directory's, Ollama skips every GPU. With none, it finds ROCm anyway.

    So the name is left out for a container, and until the planned release is the installed one.
    """
    variables = {}
    if parse_version(version) == LLAMA_SERVER_SINCE:  # the one release that drops this GPU
        variables["OLLAMA_IGPU_ENABLE"] = "1"
    if release and release.version == version and not release.damage:
        # Unpacking one release over another leaves the directories of both.
        found = sorted((n for n in release.libraries if n.startswith("rocm")), key=_rocm_version)
        if found:
            is_numbered = parse_version(version) >= LLAMA_SERVER_SINCE
            variables["OLLAMA_LLM_LIBRARY"] = found[-1 if is_numbered else 0]
    return variables


def _rocm_version(directory: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", directory)]
