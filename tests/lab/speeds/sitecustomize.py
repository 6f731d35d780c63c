"""Python imports this as Ansible starts. See `faster_with`."""

import json
import os

from ollama_deploy.tuning import contest, tuner

_FASTER = json.loads(os.environ["LAB_FASTER_WITH"])
_real_reading = tuner._reading


def _simulated_reading(trial, deployment, outcome):
    """A figure that the trial did not give stays missing."""
    real = _real_reading(trial, deployment, outcome)
    factor = 2 ** sum(contest.label(knob, value) in _FASTER for knob, _, value in trial.changes)
    return real._replace(
        prompt=real.prompt and 1000 * factor,
        generation=real.generation and 50 * factor,
        load_seconds=real.load_seconds and 8 / factor,
    )


tuner._reading = _simulated_reading
