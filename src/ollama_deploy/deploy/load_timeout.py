"""OLLAMA_LOAD_TIMEOUT: how long Ollama lets a load go without a sign of progress.

A runner may be silent for as long as it reads its weights, so the limit has to cover that.
"""

import math

from ollama_deploy.frozen import Frozen
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.inventory.values import ollama_duration, seconds_to_ollama
from ollama_deploy.sizing.plan import Plan, PlannedModel
from ollama_deploy.survey import Survey

NAME = "OLLAMA_LOAD_TIMEOUT"
DEFAULT_SECONDS = 300  # Ollama's
SLOWEST_BYTES_PER_SECOND = 50_000_000  # a busy network volume
LONGEST_WAIT_SECONDS = 86400  # a run has to end, even where Ollama would wait for ever


class LoadTimeout(Frozen):
    seconds: float  # the limit that will be in force, at most LONGEST_WAIT_SECONDS
    variables: dict[str, str] = {}  # empty if the server's value stays as it is
    notes: tuple[str, ...] = ()

    def wait_seconds(self, model: PlannedModel) -> int:
        """How long we wait for a load. Giving up aborts it, so we outlast Ollama's own limit."""
        stall_seconds = math.ceil(self.seconds) + DEFAULT_SECONDS
        return stall_seconds + model.total_bytes // SLOWEST_BYTES_PER_SECOND


def choose_load_timeout(survey: Survey, settings: Settings, plan: Plan) -> LoadTimeout:
    needed = _needed_seconds(plan)
    wanted = ollama_duration(needed)
    shortfall = f"a load from a slow disk may need {wanted}"
    if pinned := settings.environment.get(NAME):
        seconds = _as_ollama_reads(pinned)
        note = f"ollama_environment sets {NAME}={pinned}, and {shortfall}."
        return LoadTimeout(seconds=seconds, notes=(note,) if seconds < needed else ())

    found = survey.hand_set.get(NAME)
    seconds = _as_ollama_reads(survey.hand_set_value(NAME) or "")
    if seconds >= needed:  # setting it would only restart the server
        return LoadTimeout(seconds=seconds)
    if settings.route == "native" and (file := survey.unset_by(NAME, wanted)):
        return LoadTimeout(seconds=seconds, notes=(f"{file} unsets {NAME}, but {shortfall}.",))
    if found is None:
        return LoadTimeout(seconds=needed, variables={NAME: wanted})
    was = f"{NAME}={found.value} (from {found.file})"
    if found.beats_ours and settings.route == "native":
        note = f"{was} stays, since that file overrides ours, but {shortfall}. Raise it there."
        return LoadTimeout(seconds=seconds, notes=(note,))
    note = f"Replaces {was} with {wanted}, which a load from a slow disk may need."
    return LoadTimeout(seconds=needed, variables={NAME: wanted}, notes=(note,))


def _needed_seconds(plan: Plan) -> int:
    """In steps of the default, so that a slightly different file restarts nothing."""
    largest_bytes = max(model.weights_bytes + model.draft_bytes for model in plan.models)
    steps = math.ceil(largest_bytes / SLOWEST_BYTES_PER_SECOND / DEFAULT_SECONDS)
    return max(steps, 1) * DEFAULT_SECONDS


def _as_ollama_reads(text: str) -> float:
    """Zero or less is unlimited.

    >>> [_as_ollama_reads(text) for text in ("1h30m", "0", "-1s", "1d")]
    [5400.0, 86400, 86400, 300]
    """
    seconds = seconds_to_ollama(text, DEFAULT_SECONDS)
    return min(seconds, LONGEST_WAIT_SECONDS) if seconds > 0 else LONGEST_WAIT_SECONDS
