"""The controller's side of tuning: it answers each of the host's reports with the next step."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.samples import generation_speed, prompt_speed
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.contest import Contest, Reading, Trial, label
from ollama_deploy.tuning.plans import Replanner, with_tuning
from ollama_deploy.tuning.result import Finding, read_tuning
from ollama_deploy.verify.evidence import Evidence, ModelEvidence
from ollama_deploy.verify.logs import read_load
from ollama_deploy.verify.problems import model_problems

Data = Mapping[str, Any]
_RUNNER_OPTIONS = ("num_batch", "draft_num_predict", "use_mmap")


class Step(NamedTuple):
    deployment: Deployment
    trial: Data | None = None  # None at the end, when the deployment is to be put in place
    is_changed: bool = False  # it has tuned values


class Tuner:
    def __init__(self, replanner: Replanner, base: Deployment) -> None:
        self._replanner, self._base = replanner, base
        self._contest = Contest(replanner, base)
        self._trials = self._contest.run()
        self._asked: tuple[Trial, Deployment] | None = None

    def step(self, survey: Survey, report: Data) -> Step:
        """A report is empty at first. Then it has a trial's `outcome`, or says `is_busy`, or has
        the `failure` of the tuned plan."""
        self._replanner.survey = survey
        if report.get("is_busy"):
            return Step(self._base)
        if failure := report.get("failure"):
            self._contest.changes = ()
            self._contest.findings = [_undone(each, failure) for each in self._contest.findings]
            return self._ending()
        try:
            if self._asked:
                trial = self._trials.send(_reading(*self._asked, report["outcome"]))
            else:
                trial = next(self._trials)
        except StopIteration:
            return self._ending()
        deployment = self._replanner.changed(self._base, trial.changes)
        self._asked = trial, deployment
        return Step(deployment, self._for_host(trial, deployment))

    def _for_host(self, trial: Trial, deployment: Deployment) -> Data:
        planned, seconds = deployment.plan.models[trial.model], self._contest.seconds_left
        options = {n: value for n, value in planned.parameters.items() if n in _RUNNER_OPTIONS}
        if (
            planned.draft_tokens
        ):  # The plan leaves out the tag's own number, but the name has another.
            options["draft_num_predict"] = planned.draft_tokens
        values = [
            label(knob, value) for knob, model, value in trial.changes if model == trial.model
        ]
        return {
            **trial._asdict(),
            "title": f"{planned.serve_as}, {', '.join(values) or 'as planned'}",
            "options": options,
            "seconds_left": seconds if math.isfinite(seconds) else None,
        }

    def _ending(self) -> Step:
        contest = self._contest
        made = self._replanner.changed(self._base, contest.changes)
        tuning = read_tuning(dict(made.record))
        assert tuning
        short = self._replanner.settings.tune_seconds if contest.ran_out_of_time else None
        tuning = tuning.replace(findings=tuple(contest.findings), short_budget=short)
        return Step(with_tuning(made, tuning), is_changed=bool(contest.changes))


def _reading(trial: Trial, deployment: Deployment, outcome: Data) -> Reading:
    """A value must pass what verification asks of a model: its place, its setting, its answers."""
    if "error" in outcome:
        return Reading(outcome["seconds"], outcome["error"])
    found, at = ModelEvidence(**outcome["probe"]), slice(trial.model, trial.model + 1)
    plan = deployment.plan.replace(models=deployment.plan.models[at])
    alone = deployment.replace(plan=plan, models=deployment.models[at])
    evidence = Evidence(pid=0, version=None, listeners=(), environment={}, models=(found,))
    if problem := next(model_problems(alone, evidence), None):
        return Reading(outcome["seconds"], problem)
    return Reading(
        outcome["seconds"],
        prompt=prompt_speed(outcome["timing"]),
        generation=generation_speed(outcome["timing"]),
        load_seconds=found.load_seconds,
        is_mapped=any(
            each.device.endswith("_Mapped") for each in read_load(found.log or ()).weights
        ),
    )


def _undone(finding: Finding, failure: str) -> Finding:
    if finding.after == finding.before:
        return finding
    said = failure.partition("\n")[0].rstrip(".")
    remark = f"{label(finding.knob, finding.after)} won, but the tuned plan failed: {said}"
    remarks = (remark, *finding.remarks)
    return finding.replace(after=finding.before, speed_after=None, remarks=remarks)
