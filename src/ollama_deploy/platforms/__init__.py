"""Each kind of machine that a server can run on, behind one interface.

A platform is a package here with the members of PlatformPackage, and the task file of its name.
A host with no GPU of theirs gets the CPU.
"""

import pkgutil
from collections.abc import Callable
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
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def start_command(command: str, seconds: int) -> str:
    """With a PATH of its own, since the unit's may be anything, such as the text `$PATH`."""
    return f"/usr/bin/env PATH={_SYSTEM_PATH} timeout {seconds} {command}"


class Platform(Frozen):
    kind: str  # the name of its package, and of its file in the role's tasks/platform
    hardware: Hardware  # as it will be once the host is prepared
    environment: dict[str, str] = {}  # for the server, beside the plan's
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
    def wait_command(self) -> str:
        nodes = " ".join(self.device_nodes)
        return start_command(f"sh -c 'until ls {nodes} >/dev/null 2>&1; do sleep 1; done'", 30)


class Planned(NamedTuple):
    """For checks that can be made only once the plan is known."""

    plan: Plan
    version: str
    variants: dict[str, Variant]  # the planned ones, by tag
    plan_for: Callable[[Hardware], Plan]  # the same request; these choices are kept if they fit


class PlatformPackage(Protocol):
    NAME: str  # completes "ollama_backend is ..., which needs"
    BACKENDS: tuple[str, ...]

    def is_present(self, survey: Survey) -> bool: ...

    def assess(self, survey: Survey, settings: Settings) -> Platform:
        """Before the plan: the hardware to plan for."""

    def review(
        self, platform: Platform, planned: Planned, survey: Survey, settings: Settings
    ) -> Platform:
        """After the plan: whatever depends on it."""


@cache
def gpu_packages() -> dict[str, PlatformPackage]:
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.ispkg]
    return {n: cast(PlatformPackage, import_module(f"{__name__}.{n}")) for n in names}


def candidates(survey: Survey, settings: Settings) -> list[PlatformPackage]:
    """Those whose GPU the host has, and that the inventory allows."""
    return [package for package in _allowed(settings) if package.is_present(survey)]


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
    hardware = cpu_hardware(survey.memory.total_bytes).replace(ram_held_bytes=survey.ram_held_bytes)
    return Platform(kind="cpu", hardware=hardware)


def review(platform: Platform, planned: Planned, survey: Survey, settings: Settings) -> Platform:
    package = gpu_packages().get(platform.kind)
    return package.review(platform, planned, survey, settings) if package else platform
