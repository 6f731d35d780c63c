"""Which of a host's cards the server is to use."""

import re
from collections.abc import Sequence

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.platforms import gpu_words
from ollama_deploy.platforms.nvidia.facts import Card, Facts
from ollama_deploy.survey import Survey, UnitVariable

VISIBLE = "CUDA_VISIBLE_DEVICES"
OLDEST_COMPUTE = (5, 0)

Selection = tuple[list[Card], dict[str, str], list[str]]  # with the server's variables, and notes


def select(facts: Facts, survey: Survey, settings: Settings) -> Selection:
    cards, by_hand, notes = facts.cards, survey.hand_set.get(VISIBLE), []
    if settings.gpus:
        chosen, must_name = _from_inventory(cards, gpu_words(settings)), True
    elif by_hand:
        chosen, must_name = _from_unit(cards, by_hand)
        notes.append(f"Sized for the GPUs that {by_hand.file} names; ollama_gpus overrides that.")
    else:
        chosen = [card for card in cards if not _flaw(card, facts)] or cards
        # Naming every card would only tie the unit to this machine.
        must_name = chosen != cards
        notes += [f"Not used: {_flaw(card, facts)}" for card in cards if card not in chosen]
    for card in chosen:
        if flaw := _flaw(card, facts):
            raise DeployError(flaw)
    environment = {VISIBLE: ",".join(card.uuid for card in chosen)} if must_name else {}
    if len(chosen) < len(cards):
        environment["OLLAMA_VULKAN"] = "0"  # or Vulkan would offer the cards hidden from CUDA
    return chosen, environment, notes


def require_fabric(cards: Sequence[Card], facts: Facts) -> None:
    """CUDA needs the NVSwitch fabric, though nvidia-smi does not. An A100 reports no state."""
    for card in cards:
        if card.fabric_state in ("In Progress", "Not Started"):
            found = f"its fabric state is '{card.fabric_state}'"
        elif card.fabric_state == "Completed":
            if card.fabric_status in ("Success", "NVML_SUCCESS", "N/A"):
                continue
            found = f"its fabric status is '{card.fabric_status}'"
        elif facts.switches and not facts.fabric_manager_runs:
            found = "the host has NVSwitches and nvidia-fabricmanager is not running"
        else:
            continue
        raise DeployError(
            f"CUDA cannot use {card}: {found}, which gives error 802, 'system not yet "
            f"initialized'. Start a Fabric Manager of the driver's version, {card.driver} (see "
            "`systemctl status nvidia-fabricmanager`). On a VM with only some of a server's GPUs, "
            "only the provider can fix it."
        )


def _flaw(card: Card, facts: Facts) -> str | None:
    if card.compute and card.compute < OLDEST_COMPUTE:
        return (
            f"{card} has compute capability {card.compute[0]}.{card.compute[1]}, and Ollama needs "
            "5.0 or higher. Use a newer card, or set ollama_backend: cpu."
        )
    if card.mig_mode == "Enabled" or "Insufficient Permissions" in card.memory_text:
        listing = facts.smi.listing if facts.smi else ""
        own = re.search(rf"^GPU {card.index}:.*((?:\n +MIG .*)*)", listing, re.MULTILINE)
        slices = ", ".join(re.findall(r"MIG (\S+) ", own[1] if own else ""))
        return (
            f"{card} is in MIG mode{f' (slices: {slices})' if slices else ''}, where a program "
            "gets one slice and the card does not report a slice's memory. Turn MIG off with "
            f"`nvidia-smi -i {card.index} -mig 0`, or rent a whole GPU."
        )
    return None


def _from_inventory(cards: list[Card], words: Sequence[str]) -> list[Card]:
    if [word.lower() for word in words] == ["all"]:
        return cards
    return _find_all(cards, words, "ollama_gpus", "Correct it, or leave it out to use them all.")


def _from_unit(cards: list[Card], by_hand: UnitVariable) -> tuple[list[Card], bool]:
    """CUDA numbers unlike cards by speed, not as nvidia-smi does, so those need their UUIDs."""
    words = [word.strip() for word in (by_hand.value or "").split(",")]
    remedy = "Replace it by setting ollama_gpus, to `all` or a list, or set ollama_backend: cpu."
    chosen = _find_all(cards, words, f"{VISIBLE} in {by_hand.file}", remedy)
    unlike = len({card.name for card in cards}) > 1
    return chosen, unlike and any(map(str.isdecimal, words))


def _find_all(cards: list[Card], words: Sequence[str], source: str, remedy: str) -> list[Card]:
    chosen = []
    for word in words or [""]:
        matches = [card for card in cards if _is_named(card, word)]
        if len(matches) != 1:
            listed = "".join(f"\n  {card.index}: {card.name}, {card.uuid}" for card in cards)
            fault = "fits several GPUs" if matches else "is not a GPU of this host"
            raise DeployError(f"{source} names '{word}', which {fault}. {remedy} It has:{listed}")
        chosen += [] if matches[0] in chosen else matches
    return chosen


def _is_named(card: Card, word: str) -> bool:
    """As for CUDA, the start of a UUID is enough."""
    is_uuid = word.upper().startswith("GPU-") and card.uuid.lower().startswith(word.lower())
    return is_uuid or word == card.index
