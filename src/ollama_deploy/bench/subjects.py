"""The models that a host's record says were deployed, whatever the inventory says now."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ollama_deploy.deploy.record import Record
from ollama_deploy.errors import DeployError, did_you_mean
from ollama_deploy.frozen import Frozen
from ollama_deploy.models.names import stored_name
from ollama_deploy.sizing.request import ModelChoice


class ServedName(Frozen):
    """A name that some run has made, as the server has it."""

    name: str
    parents: tuple[str, ...]
    weights: tuple[str, ...]
    context: int | None
    embedding: bool
    size_bytes: int
    modified_at: str


class BenchSubject(NamedTuple):
    choice: ModelChoice
    served: ServedName | None  # None if the server has lost it


def deployed_subjects(record: Record, found: Mapping[str, Any]) -> Iterator[BenchSubject]:
    """The record does not say what a choice is served as, and earlier plans' names may remain."""

    def likelihood(served: ServedName) -> tuple[bool, bool, datetime]:
        name = stored_name(served.name)
        return (
            name in map(stored_name, found["last_passed"]),  # which a reboot forgets
            name in map(stored_name, found["with_speeds"]),  # which embedders are not
            datetime.fromisoformat(served.modified_at),
        )

    left = sorted(map(ServedName.model_validate, found["served"]), key=likelihood, reverse=True)
    for choice in record.choices.models:
        tag = stored_name(choice.tag)
        weights = set(found["weights"].get(tag, ()))
        made = (one for one in left if tag in one.parents or weights.intersection(one.weights))
        if served := next((one for one in made if one.context == choice.context), None):
            left.remove(served)
        yield BenchSubject(choice, served)


def pick(subjects: Sequence[BenchSubject], wanted: Sequence[str]) -> list[BenchSubject]:
    """By the served name, or by the inventory's. With none wanted, all of them."""

    def is_called(subject: BenchSubject, name: str) -> bool:
        known = [subject.choice.tag, *([subject.served.name] if subject.served else [])]
        is_listed_so = name.lower() == subject.choice.name.lower()  # which may be a file's path
        return is_listed_so or stored_name(name) in map(stored_name, known)

    served = [subject.served.name for subject in subjects if subject.served]
    for name in wanted:
        if not any(is_called(subject, name) for subject in subjects):
            raise DeployError(
                f"{name} is not deployed here. Name one of {', '.join(served)}, or leave this host "
                f"out with --limit.{did_you_mean(name, served)}"
            )
    return [one for one in subjects if not wanted or any(is_called(one, n) for n in wanted)]
