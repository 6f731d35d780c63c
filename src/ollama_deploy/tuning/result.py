"""What tuning found. Hosts store it in their record, so the fields are a file format."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from ollama_deploy.frozen import Frozen
from ollama_deploy.samples import Samples
from ollama_deploy.sizing.request import ModelChoice

Knob = Literal["backend", "draft", "batch", "mmap"]  # in the order of what they may gain
Value = bool | int | str


class Adjustment(NamedTuple):
    knob: Knob
    model: int  # its place in the plan; a backend is measured on one model, but changes for all
    value: Value


class Finding(Frozen):
    """Of one setting of one model."""

    knob: Knob
    model: int
    before: Value
    after: Value  # the same, unless another value won
    speed_before: Samples | None = None
    speed_after: Samples | None = None
    remarks: tuple[str, ...] = ()  # what became of each other value


class Tuning(Frozen):
    key: str  # a digest of the hardware, the release and the tuned models
    untuned: tuple[ModelChoice, ...]
    tuned: tuple[ModelChoice, ...]
    changes: tuple[Adjustment, ...] = ()
    findings: tuple[Finding, ...] = ()
    short_budget: float | None = None  # the seconds that it was given, if they were too few

    @property
    def backend(self) -> Value | None:
        return next((change.value for change in self.changes if change.knob == "backend"), None)


def read_tuning(record: Mapping[str, Any] | None) -> Tuning | None:
    """One that cannot be read is measured again."""
    if stored := (record or {}).get("tuning"):
        with suppress(ValidationError):
            return Tuning.model_validate(stored)
    return None
