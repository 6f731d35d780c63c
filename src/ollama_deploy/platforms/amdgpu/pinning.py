"""The variables that hide a host's other GPUs from the server."""

from collections.abc import Sequence

from ollama_deploy.platforms import AMD
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.survey import Survey


def on_vulkan(gpus: Sequence[Amd], survey: Survey) -> dict[str, str]:
    """Vulkan offers every vendor's GPU, and numbers them in no fixed order.

    So its loader is told to skip other vendors' drivers. Mesa can then show one GPU, or else all.
    """
    if len(survey.gpus) <= len(gpus) and not survey.nvidia:
        return {}
    if len(gpus) > 1:
        return {"VK_LOADER_DRIVERS_DISABLE": "*nvidia*,*nouveau*,*intel*"}
    [gpu] = gpus
    variables = {"VK_LOADER_DRIVERS_DISABLE": "*nvidia*,*nouveau*"}
    if sum((found.vendor, found.device) == (AMD, gpu.device) for found in survey.gpus) == 1:
        return variables | {"MESA_VK_DEVICE_SELECT": f"{AMD}:{gpu.device}!"}
    # Only its address tells it from a twin, though a new card in another slot may move that.
    tag = "pci-" + gpu.address.replace(":", "_").replace(".", "_")
    return variables | {"DRI_PRIME": tag, "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE": "1"}


def on_rocm(gpus: Sequence[Amd]) -> dict[str, str]:
    """ROCm sees no other vendor's GPU. It knows one by its unique id, which not all have."""
    nodes, chosen = gpus[0].nodes, [gpu.node for gpu in gpus if gpu.node]
    names = [f"GPU-{n.unique_id:016x}" if n.unique_id else str(nodes.index(n)) for n in chosen]
    return {"ROCR_VISIBLE_DEVICES": ",".join(names)} if 0 < len(chosen) < len(nodes) else {}
