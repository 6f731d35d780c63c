"""What a kind of machine needs: the shape in which each platform answers."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ollama_deploy.frozen import Frozen
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan


class Platform(Frozen):
    kind: Literal["cpu", "strix_halo", "nvidia"]  # also the role that prepares it
    hardware: Hardware  # as it will be once that role has run
    environment: dict[str, str] = {}  # for the server, beside the plan's
    groups: tuple[str, ...] = ()  # of the service's user
    after_units: tuple[str, ...] = ()  # that start first, where the host has them
    start_commands: tuple[str, ...] = ()  # run as root before the server starts; may fail
    device_nodes: tuple[str, ...] = ()  # shell patterns that the server then waits for
    notes: tuple[str, ...] = ()
    tasks: dict[str, Any] = {}  # what the role has to do


class Planned(NamedTuple):
    """For checks that can be made only once the plan is known."""

    plan: Plan
    version: str
    families: dict[str, str]  # by planned tag
    plan_for: Callable[[Hardware], Plan]  # the same request; these choices are kept if they fit
