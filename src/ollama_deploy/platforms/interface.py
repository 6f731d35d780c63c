"""What a kind of machine needs: the shape in which each platform answers.

A platform is a package here with the members of PlatformPackage, and the task file of its name.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.models.description import Variant
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import Survey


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
    stop: str | None = None  # why the run must end, if preparing the host changes nothing more


class Planned(NamedTuple):
    """For checks that can be made only once the plan is known."""

    plan: Plan
    version: str
    variants: dict[str, Variant]  # the planned ones, by tag
    plan_for: Callable[[Hardware], Plan]  # the same request; these choices are kept if they fit


class PlatformPackage(Protocol):
    NAME: str  # as in "this host has no ..."
    BACKENDS: tuple[str, ...]

    def is_present(self, survey: Survey) -> bool: ...

    def assess(self, survey: Survey, settings: Settings) -> Platform:
        """Before the plan: the hardware to plan for."""

    def review(
        self, platform: Platform, planned: Planned, survey: Survey, settings: Settings
    ) -> Platform:
        """After the plan: whatever depends on it."""
