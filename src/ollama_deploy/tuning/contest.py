"""The order of the trials, and what comes of them. It measures nothing, and reads no clock.

One setting is tuned at a time, on top of those that have won. Each value gets one trial. The best
then takes turns with the value that it would replace, so that a drift in the machine hits both.
"""

import math
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeVar, get_args

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.errors import DeployError
from ollama_deploy.samples import Samples
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.sizing.search import WORKING_CONTEXT
from ollama_deploy.tuning.candidates import candidates
from ollama_deploy.tuning.noise import ROUNDS, beats, is_ahead
from ollama_deploy.tuning.plans import Replanner, value_of
from ollama_deploy.tuning.result import Adjustment, Finding, Knob, Value
from ollama_deploy.units import format_tokens

# The request that backends are compared on, since one reads faster and the other generates faster.
REQUEST_TOKENS, REPLY_TOKENS = 4096, 256
CPU_REPLY_TOKENS = 64
_REPEATS = 2 * (ROUNDS - 1)  # the trials that confirm a lead
_WITHIN_NOISE = "led at first, but by no more than the noise"


class Trial(NamedTuple):
    """One load of a model, verification's questions, and one timed request."""

    changes: tuple[Adjustment, ...]
    model: int
    prompt_tokens: int
    reply_tokens: int
    is_cold: bool  # its file is first dropped from the page cache


class Reading(NamedTuple):
    seconds: float  # that the trial took from the budget
    problem: str | None = None
    prompt: float | None = None  # tokens a second
    generation: float | None = None
    load_seconds: float | None = None
    is_mapped: bool = False  # the runner mapped its file

    @property
    def requests_a_minute(self) -> float | None:
        if not (self.prompt and self.generation):
            return None
        return 60 / (REQUEST_TOKENS / self.prompt + REPLY_TOKENS / self.generation)


Speed = Callable[[Reading], float | None]
Result = TypeVar("Result")
Trials = Generator[Trial, Reading, Result]

SPEEDS: dict[Knob, Speed] = {
    "backend": lambda reading: reading.requests_a_minute,
    "draft": lambda reading: reading.generation,
    "batch": lambda reading: reading.prompt,
    "mmap": lambda reading: reading.load_seconds and 60 / reading.load_seconds,
}


def label(knob: Knob, value: Value) -> str:
    if knob == "mmap":
        return "mmap" if value else "no mmap"
    return str(value) if knob == "backend" else f"{knob} {value}"


class _RuledOutError(Exception):
    """Its text says why, and follows the value's label."""


class Contest:
    def __init__(self, replanner: Replanner, base: Deployment) -> None:
        self._replanner, self._base, self._held = replanner, base, base
        budget = replanner.settings.tune_seconds
        self.seconds_left = math.inf if budget < 0 else budget
        self.changes: tuple[Adjustment, ...] = ()  # that have won
        self.findings: list[Finding] = []
        self.ran_out_of_time = False
        self._latest: dict[Trial, Reading] = {}
        self._costs: dict[int, float] = {}  # the seconds of each model's shortest trial

    def run(self) -> Trials[None]:
        models = range(len(self._base.plan.models))
        for knob in get_args(Knob):
            # A backend must win with every model. The others are each model's own affair.
            for group in [models] if knob == "backend" else [[model] for model in models]:
                found: list[Finding] = []
                for model in group:
                    if values := candidates(self._replanner, self._held, knob, model):
                        found.append((yield from self._tune(knob, model, values)))
                        if found[-1].after == found[-1].before:
                            found = found[-1:]
                            break
                self.findings += found
                if found and (won := found[0]).after != won.before:
                    self.changes += (Adjustment(knob, won.model, won.after),)
                    self._held = self._replanner.changed(self._base, self.changes)

    def _tune(self, knob: Knob, model: int, values: Sequence[Value]) -> Trials[Finding]:
        before, planned = value_of(self._held, knob, model), self._held.plan.models[model]
        holder = Trial(self.changes, model, *_lengths(planned), is_cold=knob == "mmap")
        finding = Finding(knob=knob, model=model, before=before, after=before)
        remarks: dict[Value, str] = {}
        leads: list[tuple[float, Trial]] = []
        for value in values:
            rival = holder._replace(changes=(*self.changes, Adjustment(knob, model, value)))
            try:
                leads.append(((yield from self._screen(knob, holder, rival)), rival))
                remarks[value] = "was not the fastest"
            except _RuledOutError as reason:
                remarks[value] = str(reason)
        if holder in self._latest:
            finding = finding.replace(speed_before=_samples(SPEEDS[knob], [self._latest[holder]]))
        for _lead, rival in sorted(leads, key=lambda lead: -lead[0]):
            value = rival.changes[-1].value
            try:
                ours, theirs = yield from self._confirm(knob, holder, rival)
            except _RuledOutError as reason:
                remarks[value] = str(reason)
            else:
                finding = finding.replace(after=value, speed_before=ours, speed_after=theirs)
                del remarks[value]
                break
        return finding.replace(remarks=tuple(f"{label(knob, v)} {r}" for v, r in remarks.items()))

    def _screen(self, knob: Knob, holder: Trial, rival: Trial) -> Trials[float]:
        """Returns the rival's speed, if it leads."""
        try:
            self._replanner.changed(self._base, rival.changes)
        except DeployError as error:
            raise _RuledOutError(f"was not tried. {_first_line(str(error))}") from None
        if holder not in self._latest:
            self._require_time("was not tried", holder, 2 + _REPEATS)
            yield from self._measure(holder)
        ours = self._latest[holder]
        if ours.problem or not SPEEDS[knob](ours):
            raise _RuledOutError(f"was not tried, since the plan's own value {_fault(ours)}")
        if knob == "mmap" and not ours.is_mapped:
            raise _RuledOutError("was not tried, since Ollama maps no file here anyway")
        # A trial is wasted unless there is time to confirm it.
        self._require_time("was not tried", holder, 1 + _REPEATS, self._deep_seconds(knob, holder))
        theirs = yield from self._measure(rival)
        return _require_lead(knob, [ours], [theirs])[1].median

    def _confirm(self, knob: Knob, holder: Trial, rival: Trial) -> Trials[tuple[Samples, Samples]]:
        readings = {trial: [self._latest[trial]] for trial in (holder, rival)}
        deep_seconds = self._deep_seconds(knob, holder)
        self._require_time("led, but was not confirmed", holder, _REPEATS, deep_seconds)
        for turn in range(ROUNDS - 1):
            for trial in (rival, holder) if turn % 2 else (holder, rival):
                readings[trial].append((yield from self._measure(trial)))
            ours, theirs = _require_lead(knob, readings[holder], readings[rival])
        if not beats(theirs, ours):
            raise _RuledOutError(_WITHIN_NOISE)
        for speed, work in ((SPEEDS["batch"], "read prompts"), (SPEEDS["draft"], "generated")):
            kept, lost = (_samples(speed, readings[each]) for each in (holder, rival))
            if knob != "backend" and kept and lost and beats(kept, lost):
                raise _RuledOutError(f"won, but {work} more slowly")
        if deep_seconds:
            yield from self._confirm_at_depth(holder, rival)
        return ours, theirs

    def _confirm_at_depth(self, holder: Trial, rival: Trial) -> Trials[None]:
        """On a Strix Halo, ROCm has read a short prompt 40% faster, and one of 64K more slowly."""
        tokens, speeds = self._depth(holder), []
        where = f"at a depth of {format_tokens(tokens)} tokens"
        for trial in (rival, holder):
            reading = yield from self._measure(trial._replace(prompt_tokens=tokens))
            if reading.problem or not reading.requests_a_minute:
                whose = "it" if trial is rival else "the plan's own value"
                raise _RuledOutError(
                    f"won on a short prompt, but {where} {whose} {_fault(reading)}"
                )
            speeds.append(reading.requests_a_minute)
        if speeds[0] < speeds[1]:
            raise _RuledOutError(f"won on a short prompt, but lost {where}")

    def _depth(self, trial: Trial) -> int:
        return min(self._held.plan.models[trial.model].context * 7 // 8, WORKING_CONTEXT)

    def _deep_seconds(self, knob: Knob, holder: Trial) -> float:
        """For two long prompts, at half the speed of a short one. 0 if none is needed."""
        if knob != "backend" or (tokens := self._depth(holder)) < 1.5 * holder.prompt_tokens:
            return 0
        return 2 * (self._costs[holder.model] + 2 * tokens / (self._latest[holder].prompt or 1))

    def _measure(self, trial: Trial) -> Trials[Reading]:
        self._require_time("was not measured to the end", trial, 0)
        reading = yield trial
        self.seconds_left -= reading.seconds
        if not reading.problem:
            self._costs[trial.model] = min(reading.seconds, self._costs.get(trial.model, math.inf))
        else:  # The host ends a request when the time is up.
            self._require_time("was not measured to the end", trial, 0)
        self._latest[trial] = reading
        return reading

    def _require_time(self, outcome: str, trial: Trial, count: int, more: float = 0) -> None:
        needed = count * self._costs.get(trial.model, 0) + more
        if self.seconds_left <= needed:
            self.ran_out_of_time = True
            left = f"{max(self.seconds_left, 0):.0f} s"
            why = f"that takes about {needed:.0f} s, and {left} were left"
            raise _RuledOutError(f"{outcome}: {why if needed else 'the time was up'}")


def _lengths(planned: PlannedModel) -> tuple[int, int]:
    """Of the timed prompt and its reply. A shorter prompt would not fill the plan's batch."""
    on_gpu = planned.device == "gpu"
    prompt_tokens = min(REQUEST_TOKENS if on_gpu else planned.batch, planned.context * 3 // 4)
    return prompt_tokens, min(REPLY_TOKENS if on_gpu else CPU_REPLY_TOKENS, planned.context // 12)


def _samples(speed: Speed, readings: Sequence[Reading]) -> Samples | None:
    return Samples.of(speed(reading) for reading in readings if not reading.problem)


def _require_lead(
    knob: Knob, holders: Sequence[Reading], rivals: Sequence[Reading]
) -> tuple[Samples, Samples]:
    ours, theirs = _samples(SPEEDS[knob], holders), _samples(SPEEDS[knob], rivals)
    if theirs is None or theirs.count < len(rivals):
        raise _RuledOutError(_fault(rivals[-1]))
    if ours is None or ours.count < len(holders):
        raise _RuledOutError(f"led, but then the plan's own value {_fault(holders[-1])}")
    if not is_ahead(theirs, ours):
        gain = theirs.median / ours.median - 1
        is_first = len(rivals) == 1
        raise _RuledOutError(f"was no faster ({gain:+.0%})" if is_first else _WITHIN_NOISE)
    return ours, theirs


def _fault(reading: Reading) -> str:
    return f"failed: {_first_line(reading.problem)}" if reading.problem else "could not be timed"


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip(".")
