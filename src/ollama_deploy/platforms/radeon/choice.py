"""Which of a host's Radeon GPUs the server is to use, and how it is held to them."""

from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import deployed_on, gpu_words, is_address
from ollama_deploy.platforms.amdgpu import backends, pinning
from ollama_deploy.platforms.amdgpu.facts import Amd
from ollama_deploy.platforms.nvidia.facts import pci_devices, read_facts
from ollama_deploy.platforms.radeon.chips import is_card, is_too_small, title_of
from ollama_deploy.survey import Survey

ON_CPU = "To run on the CPU, set ollama_backend: cpu."
# These count among the GPUs that our own variables leave in sight.
_SELECTORS = {
    "vulkan": ("GGML_VK_VISIBLE_DEVICES",),
    "rocm": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
}


def select(gpus: Sequence[Amd], survey: Survey, settings: Settings) -> list[Amd]:
    """Cards, or else the integrated GPU, or else none."""
    cards, words = [gpu for gpu in gpus if is_card(gpu)], gpu_words(settings)
    by_address = any(is_address(word, gpu.address) for word in words for gpu in gpus)
    working = [card for card in cards if card.has_driver]
    if not (working or by_address):
        _require_no_lost_card(gpus, survey)
    if words and [word.lower() for word in words] != ["all"]:
        return _named(words, cards or gpus, gpus)
    if settings.backend == "auto" and not (cards or words) and is_too_small(gpus[0]):
        return []
    return working or [gpus[0]]


def variables(chosen: Sequence[Amd], survey: Survey, settings: Settings) -> dict[str, str]:
    backend = backends.backend_of(settings)
    pinned = pinning.on_rocm(chosen) if backend == "rocm" else pinning.on_vulkan(chosen, survey)
    ours = {"OLLAMA_IGPU_ENABLE": str(int(not is_card(chosen[0]))), **pinned}
    for name in _SELECTORS[backend]:
        if name in settings.environment:
            source, value = "ollama_environment", settings.environment[name]
        elif name in survey.hand_set:
            source, value = survey.hand_set[name].file, None
        else:
            continue
        ours.setdefault(name, "0")
        if len(chosen) > 1 or value not in (None, ours[name]):
            raise DeployError(
                f"{source} sets {name}, so the plan cannot tell which GPUs the server will use. "
                "Remove it, and name them in ollama_gpus."
            )
    return ours


def _require_no_lost_card(gpus: Sequence[Amd], survey: Survey) -> None:
    """A card that fails is to be repaired: the integrated GPU is many times slower."""
    history = survey.gpu_history  # where a plan for CUDA names no library
    was_on = "nvidia" if history.configured and not history.library else deployed_on(survey)
    if card := next(filter(is_card, gpus), None):
        fault = backends.driver_fault(card, survey)
    elif was_on == "radeon" or (was_on == "nvidia" and not has_nvidia_card(survey)):
        fault = (
            "This host was deployed on a card, and shows none now. Check `lspci` and the card's "
            "power, cable or passthrough, and reboot."
        )
    else:
        return
    spare = [gpu.address for gpu in gpus if not (is_card(gpu) or is_too_small(gpu))]
    moves = [f"To use the integrated GPU, set ollama_gpus: {address}." for address in spare]
    raise DeployError(" ".join([fault, *moves, ON_CPU]))


def has_nvidia_card(survey: Survey) -> bool:
    return bool(pci_devices(survey) or read_facts(survey).cards)


def _named(words: Sequence[str], numbered: Sequence[Amd], gpus: Sequence[Amd]) -> list[Amd]:
    """An index counts the cards in the order of their addresses."""
    indexes = {gpu.address: str(index) for index, gpu in enumerate(numbered)}

    def fits(word: str, gpu: Amd) -> bool:
        return word == indexes.get(gpu.address) or is_address(word, gpu.address)

    for word in words:
        if not any(fits(word, gpu) for gpu in gpus):
            listed = "".join(f"\n  {indexes.get(g.address, '-')}: {title_of(g)}" for g in gpus)
            raise DeployError(
                f"ollama_gpus names '{word}', which is not a GPU of this host. Give an index or a "
                f"PCI address, or leave it out to use every card. It has:{listed}"
            )
    chosen = [gpu for gpu in gpus if any(fits(word, gpu) for word in words)]
    if len(chosen) > 1 and not all(map(is_card, chosen)):
        raise DeployError(
            "ollama_gpus names a card and the integrated GPU, but Ollama does not split a model "
            "between the two. Name only one kind."
        )
    return chosen
