"""Simulated hosts whose speeds a test makes up, and a whole tuning on one."""

from typing import NamedTuple

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.tuning.contest import Contest, Reading, Trial
from ollama_deploy.tuning.plans import Replanner, with_tuning
from ollama_deploy.tuning.result import read_tuning
from tests.unit.deploy import builders
from tests.unit.deploy.test_record import NVIDIA

DRAFTING = {"name": "qwen3.6:27b", "context": "32K"}


def replanner(host=NVIDIA, /, **variables):
    settings = builders.settings(**{"tune": True, **variables})
    return Replanner(host, settings, [builders.description(m.name) for m in settings.models])


def holding(host, deployment):
    """The host after a run that ended with this deployment."""
    passed = {"plan": deployment.record.applied, "secrets": ""}
    server = host.server.replace(last_pass=passed)
    return host.replace(record=deployment.record.model_dump(mode="json"), server=server)


def values(trial):
    return {change.knob: change.value for change in trial.changes if change.model == trial.model}


def reading(**changes):
    usual = {"seconds": 5, "prompt": 1000, "generation": 50, "load_seconds": 10, "is_mapped": True}
    return Reading(**usual | changes)


def with_speeds(**by_value):
    """Keys such as batch_512, each with the figures that differ under that value."""

    def machine(trial):
        differences = [by_value.get(f"{knob}_{value}", {}) for knob, value in values(trial).items()]
        return reading(**{key: each[key] for each in differences for key in each})

    return machine


class Tuned(NamedTuple):
    contest: Contest
    trials: list[Trial]
    deployment: Deployment

    @property
    def changes(self):
        return {change.knob: change.value for change in self.contest.changes}

    @property
    def remarks(self):
        return [remark for finding in self.contest.findings for remark in finding.remarks]

    def tried(self, knob):
        return list(dict.fromkeys(values(t)[knob] for t in self.trials if knob in values(t)))


def tune(machine, planner):
    base = planner.deployment()
    contest, trials = Contest(planner, base), []
    steps = contest.run()
    try:
        trials.append(next(steps))
        while True:
            trials.append(steps.send(machine(trials[-1])))
    except StopIteration:
        made = planner.changed(base, contest.changes)
    tuning = read_tuning(dict(made.record)).replace(findings=tuple(contest.findings))
    return Tuned(contest, trials, with_tuning(made, tuning))
