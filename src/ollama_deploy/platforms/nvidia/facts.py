"""The survey's NVIDIA facts, typed."""

import re

from ollama_deploy.frozen import Frozen
from ollama_deploy.survey import PciDevice, Survey
from ollama_deploy.units import MIB

VENDOR = "10de"


class Card(Frozen):
    """A number is None where nvidia-smi has none, as in `[N/A]`."""

    index: str
    uuid: str
    name: str
    driver: str
    compute: tuple[int, int] | None
    total_bytes: int | None
    reserved_bytes: int | None
    used_bytes: int | None
    free_bytes: int | None
    memory_text: str
    has_mig: bool
    fabric_state: str
    fabric_status: str

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"


class Smi(Frozen):
    cards: tuple[dict[str, str], ...] = ()
    complaint: str = ""
    programs: tuple[dict[str, str], ...] = ()
    listing: str = ""  # of -L, where MIG is on


class DockerFacts(Frozen):
    toolkit: bool = False
    toolkit_source: bool = False  # some apt source offers it
    config_damage: str | None = None
    runtimes: tuple[str, ...] = ()
    exec_options: tuple[str, ...] = ()
    live_restore: bool = False
    containers: tuple[str, ...] = ()  # running


class Facts(Frozen):
    smi: Smi | None = None  # None if it is not installed
    kernel_driver: str = ""
    modules: tuple[str, ...] = ()
    switches: int = 0
    fabric_manager_runs: bool = False
    docker: DockerFacts = DockerFacts()
    has_new_driver: bool = False  # installed since the boot

    @property
    def cards(self) -> list[Card]:
        return [_card(row) for row in self.smi.cards] if self.smi else []


def read_facts(survey: Survey) -> Facts:
    return Facts.model_validate(survey.nvidia or {})


def pci_devices(survey: Survey) -> list[PciDevice]:
    return [device for device in survey.gpus if device.vendor == VENDOR]


def mebibytes(cell: str | None) -> int | None:
    """
    >>> mebibytes("2"), mebibytes("[N/A]")
    (2097152, None)
    """
    return int(cell) * MIB if cell and cell.isdecimal() else None


def _card(row: dict[str, str]) -> Card:
    compute = re.fullmatch(r"(\d+)\.(\d+)", row.get("compute_cap", ""))
    return Card(
        index=row["index"],
        uuid=row["uuid"],
        name=row["name"],
        driver=row["driver_version"],
        compute=(int(compute[1]), int(compute[2])) if compute else None,
        total_bytes=mebibytes(row["memory.total"]),
        reserved_bytes=mebibytes(row.get("memory.reserved")),
        used_bytes=mebibytes(row.get("memory.used")),
        free_bytes=mebibytes(row.get("memory.free")),
        memory_text=row["memory.total"],
        has_mig=row.get("mig.mode.current") == "Enabled",
        fabric_state=row.get("fabric.state", "N/A").strip("[]"),
        fabric_status=row.get("fabric.status", "N/A").strip("[]"),
    )
