"""The survey's NVIDIA facts, typed."""

import re
from typing import Annotated

from pydantic import AliasPath, BeforeValidator, ConfigDict, Field

from ollama_deploy.frozen import Frozen
from ollama_deploy.survey import PciDevice, Survey
from ollama_deploy.units import MIB

VENDOR = "10de"


def mebibytes(cell: str) -> int | None:
    """
    >>> mebibytes("2"), mebibytes("[N/A]")
    (2097152, None)
    """
    return int(cell) * MIB if cell.isdecimal() else None


def _capability(cell: str) -> list[str] | None:
    return cell.split(".") if re.fullmatch(r"\d+\.\d+", cell) else None


Size = Annotated[int | None, BeforeValidator(mebibytes)]
Capability = Annotated[tuple[int, int] | None, BeforeValidator(_capability)]
Status = Annotated[str, BeforeValidator(lambda cell: cell.strip("[]"))]


class Card(Frozen):
    """A row of nvidia-smi, read by its columns' names. A number is None where it prints `[N/A]`."""

    model_config = ConfigDict(extra="ignore")

    index: str
    uuid: str
    name: str
    driver: str = Field(alias="driver_version")
    compute: Capability = Field(None, alias="compute_cap")
    total_bytes: Size = Field(alias="memory.total")
    reserved_bytes: Size = Field(None, alias="memory.reserved")
    used_bytes: Size = Field(None, alias="memory.used")
    free_bytes: Size = Field(None, alias="memory.free")
    memory_text: str = Field(validation_alias=AliasPath("memory.total"))  # as it was printed
    mig_mode: str = Field("", alias="mig.mode.current")
    fabric_state: Status = Field("N/A", alias="fabric.state")
    fabric_status: Status = Field("N/A", alias="fabric.status")

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.name})"


class Smi(Frozen):
    cards: tuple[Card, ...] = ()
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
    wsl: bool = False
    has_new_driver: bool = False  # installed since the boot

    @property
    def cards(self) -> list[Card]:
        return list(self.smi.cards) if self.smi else []


def read_facts(survey: Survey) -> Facts:
    return Facts.model_validate(survey.nvidia or {})


def pci_devices(survey: Survey) -> list[PciDevice]:
    return [device for device in survey.gpus if device.vendor == VENDOR]
