"""The deployed plan as a running server has it, whatever the inventory says now.

The facts are those of the host's as_served.py.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import ValidationError

from ollama_deploy.deploy import load_timeout
from ollama_deploy.deploy.environment import DEFAULT_KEEP_ALIVE_SECONDS
from ollama_deploy.deploy.record import Record
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.values import seconds_to_ollama
from ollama_deploy.models.names import stored_name
from ollama_deploy.sizing.request import ModelChoice

Data = Mapping[str, Any]


class ServedName(Frozen):
    """A name that some run has made."""

    spelling: str
    size_bytes: int
    modified_at: datetime
    weights: tuple[str, ...]
    parents: tuple[str, ...]
    tag: str | None = None  # that it was made from; release 0.1.0 did not record that
    parameters: dict[str, Any]
    family: str  # as labelled, which is what Ollama's scheduler goes by
    capabilities: tuple[str, ...]

    @property
    def stored(self) -> str:
        return stored_name(self.spelling)

    @property
    def embedding(self) -> bool:
        return "embedding" in self.capabilities


class ServedChoice(NamedTuple):
    choice: ModelChoice
    served: ServedName | None  # None if the server has lost it

    @property
    def loss(self) -> str:
        return f"{self.choice.name} is no longer served as it was deployed. Run site.yml."


def deployed_record(found: Data) -> Record:
    if not found["record"]:
        raise DeployError("ollama-deploy has deployed nothing here. Run site.yml.")
    if "version" not in found:
        raise DeployError(
            "Ollama is not running. Run site.yml, which starts it or says why it cannot."
        )
    try:
        return Record.model_validate(found["record"])
    except ValidationError:
        raise DeployError("The record of the deployed plan cannot be read. Run site.yml.") from None


def served_choices(record: Record, found: Data) -> Iterator[ServedChoice]:
    """The record does not say what a choice is served as, and earlier plans' names may remain."""

    def likelihood(name: ServedName) -> tuple[bool, bool, datetime]:
        # A reboot forgets the last pass, and embedders have no speed.
        return name.stored in found["last_passed"], name.stored in found["speeds"], name.modified_at

    def place(name: ServedName) -> tuple[int, datetime]:
        """For one tag under several names. A run checks and makes them in the plan's order."""
        return [*found["last_passed"], name.stored].index(name.stored), name.modified_at

    choices = record.choices.models
    left = sorted(
        map(ServedName.model_validate, found["served"].values()), key=likelihood, reverse=True
    )
    for index, choice in enumerate(choices):
        names = [name for name in left if _is_served_for(name, choice, found)]
        twins = sum((c.tag, c.context) == (choice.tag, choice.context) for c in choices[index:])
        if served := min(names[:twins], key=place, default=None):
            left.remove(served)
        yield ServedChoice(choice, served)


def _is_served_for(name: ServedName, choice: ModelChoice, found: Data) -> bool:
    tag = stored_name(choice.tag)
    weights = found["weights"].get(tag, ())
    seems_so = tag in name.parents or any(file in weights for file in name.weights)
    is_from_tag = name.tag == tag if name.tag else seems_so
    return is_from_tag and name.parameters.get("num_ctx") == choice.context


def keep_alive_in_force(found: Data) -> float:
    return seconds_to_ollama(found["timers"]["OLLAMA_KEEP_ALIVE"], DEFAULT_KEEP_ALIVE_SECONDS)


def longest_load_seconds(name: ServedName, found: Data) -> float:
    limit = seconds_to_ollama(found["timers"][load_timeout.NAME], load_timeout.DEFAULT_SECONDS)
    return max(limit, name.size_bytes / load_timeout.SLOWEST_BYTES_PER_SECOND)
