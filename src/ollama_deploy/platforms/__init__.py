"""Each kind of machine that a server can run on, behind one interface.

A platform is a package here with the members of PlatformPackage, and the task file of its name.
A host with no GPU of theirs gets the CPU.
"""

import pkgutil
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import Survey

AMD = "1002"
IMPLIED_PLATFORMS = {"cuda": "nvidia", "vulkan": "strix-halo", "rocm": "strix-halo"}
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def start_command(command: str, seconds: int) -> str:
    """With a PATH of its own, since the unit's may be anything, such as the text `$PATH`."""
    return f"/usr/bin/env PATH={_SYSTEM_PATH} timeout {seconds} {command}"


class Platform(Frozen):
    kind: str  # the name of its package, and of its file in the role's tasks/platform
    hardware: Hardware  # as it will be once the host is prepared
    addresses: tuple[str, ...] = ()  # of its GPUs, where ollama_gpus may name them so
    environment: dict[str, str] = {}  # for the server, over the plan's
    packages: tuple[str, ...] = ()  # that the host still lacks
    groups: tuple[str, ...] = ()  # of the service's user
    after_units: tuple[str, ...] = ()  # that start first, where the host has them
    start_commands: tuple[str, ...] = ()  # run as root before the server starts; may fail
    device_nodes: tuple[str, ...] = ()  # shell patterns that the server then waits for
    compose_lines: tuple[str, ...] = ()  # that give a container the GPU
    notes: tuple[str, ...] = ()
    tasks: dict[str, Any] = {}  # for its task file, which is left out if there are none
    reboot: bool = False
    stop: str | None = None  # the run fails with this, unless preparing changed the host

    @property
    def recorded_name(self) -> str | None:
        """See deployed_on."""
        implied = IMPLIED_PLATFORMS.get(self.hardware.backend, "cpu")
        return None if self.hardware.platform == implied else self.hardware.platform

    @property
    def wait_command(self) -> str:
        nodes = " ".join(self.device_nodes)
        return start_command(f"sh -c 'until ls {nodes} >/dev/null 2>&1; do sleep 1; done'", 30)


class Planned(NamedTuple):
    """For checks that can be made only once the plan is known."""

    plan: Plan
    version: str
    variants: dict[str, Variant]  # the planned ones, by tag
    plan_for: Callable[[Hardware], Plan]  # the same request; these choices are kept if they fit


class Claim(IntEnum):
    """Only the platforms with the strongest claim to a host are planned for."""

    NONE = 0
    PRESENT = 1
    NAMED = 2  # by ollama_gpus


class PlatformPackage(Protocol):
    NAME: str  # completes "ollama_backend is ..., which needs"
    BACKENDS: tuple[str, ...]
    PLATFORMS: tuple[str, ...]  # of the Hardware that it makes

    def claim(self, survey: Survey, settings: Settings) -> Claim: ...

    def assess(self, survey: Survey, settings: Settings) -> Platform:
        """Before the plan: the hardware to plan for."""

    def review(
        self, platform: Platform, planned: Planned, survey: Survey, settings: Settings
    ) -> Platform:
        """After the plan: whatever depends on it."""

    def is_planned(self, name: str, hardware: Hardware) -> bool:
        """After a load: whether the device that the runner's log names is one of the plan's."""


@cache
def gpu_packages() -> dict[str, PlatformPackage]:
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.ispkg]
    modules = {name: import_module(f"{__name__}.{name}") for name in names}
    return {n: cast(PlatformPackage, m) for n, m in modules.items() if hasattr(m, "PLATFORMS")}


def candidates(survey: Survey, settings: Settings) -> list[PlatformPackage]:
    """Those whose GPU the host has, and that the inventory allows. One in use comes first."""
    claims = {package: package.claim(survey, settings) for package in _allowed(settings)}
    strongest = max([Claim.PRESENT, *claims.values()])
    found = [package for package, claim in claims.items() if claim == strongest]
    return sorted(found, key=lambda package: deployed_on(survey) not in package.PLATFORMS)


def claim_of(addresses: Sequence[str], settings: Settings) -> Claim:
    """Of a platform whose GPUs are at these PCI addresses."""
    if any(is_address(word, address) for word in gpu_words(settings) for address in addresses):
        return Claim.NAMED
    return Claim.PRESENT if addresses else Claim.NONE


def gpu_words(settings: Settings) -> list[str]:
    return [word for name in settings.gpus for word in re.split(r"[,\s]+", name) if word]


def is_address(word: str, address: str) -> bool:
    """With or without its domain. Without quotes, YAML reads most as a number in base 60.

    >>> [is_address(word, "0000:03:00.0") for word in ("03:00.0", "0000:03:00.0", "180.0", "0")]
    [True, True, True, False]
    """
    spellings = [address, address.removeprefix("0000:")]
    if found := re.fullmatch(r"(\d+):(\d+):(\d+\.\d)", address):
        spellings.append(str(int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3])))
    return word.lower() in spellings


def deployed_on(survey: Survey) -> str | None:
    """The platform of the GPU in use. A record names it only if its backend does not imply it."""
    record = survey.record or {}
    return record.get("platform") or IMPLIED_PLATFORMS.get(record.get("backend") or "")


def is_planned(name: str, hardware: Hardware) -> bool:
    packages = (p for p in gpu_packages().values() if hardware.platform in p.PLATFORMS)
    return any(package.is_planned(name, hardware) for package in packages)


def _allowed(settings: Settings) -> list[PlatformPackage]:
    return [p for p in gpu_packages().values() if settings.backend in ("auto", *p.BACKENDS)]


def assess(survey: Survey, settings: Settings) -> Platform:
    """The first of the candidates, or else the CPU."""
    backend, allowed = settings.backend, _allowed(settings)
    if present := candidates(survey, settings):
        return present[0].assess(survey, settings)
    has_other_gpu = settings.gpus or any(gpu.vendor == AMD for gpu in survey.gpus)
    if backend != "cpu" and (backend != "auto" or has_other_gpu):
        found = ", ".join(f"{gpu.vendor}:{gpu.device}" for gpu in survey.gpus) or "none"
        raise DeployError(
            f"ollama_backend is {backend}, which needs "
            f"{' or '.join(package.NAME for package in allowed)}. This host's GPUs are: {found}. "
            "To run on the CPU, set ollama_backend: cpu."
        )
    return cpu_platform(survey)


def cpu_platform(survey: Survey) -> Platform:
    hardware = cpu_hardware(survey.memory.total_bytes).replace(ram_held_bytes=survey.ram_held_bytes)
    return Platform(kind="cpu", hardware=hardware)


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    package = gpu_packages().get(platform.kind)
    return package.review(platform, planned, survey, settings) if package else platform
