"""From the host's reports to the next step, with logs that were recorded or written for tests."""

import pytest

from ollama_deploy.report.tuning import tuning_lines
from ollama_deploy.tuning.result import read_tuning
from ollama_deploy.tuning.tuner import Tuner
from tests.unit.deploy import builders
from tests.unit.deploy.test_record import NVIDIA
from tests.unit.tuning.machines import replanner

CPU = builders.survey()
SMALL = {"models": [{"name": "qwen3:8b", "context": 1024}], "parallel": 1}


def outcome(prompt_speed=100, said="Paris", **probe):
    timing = {"prompt_eval_count": prompt_speed, "prompt_eval_duration": 10**9}
    found = {"serve_as": "qwen3:8b-fit", "replies": [{"response": said}], **probe}
    return {"seconds": 1, "probe": found, "timing": timing}


def run(outcomes, **variables):
    """By batch; any other gets a plain one."""
    planner = replanner(CPU, **SMALL | variables)
    tuner = Tuner(planner, planner.deployment())
    step = tuner.step(CPU, {})
    while step.trial:
        found = outcomes.get(step.trial["options"]["num_batch"], outcome())
        step = tuner.step(CPU, {"outcome": found})
    return tuner, step


def test_a_faster_value_with_the_right_answers_becomes_the_plan():
    _, step = run({512: outcome(200)})
    assert (step.is_changed, step.deployment.models[0].parameters["num_batch"]) == (True, 512)
    assert not step.deployment.owes_tuning


@pytest.mark.parametrize(
    ("fault", "remark"),
    [
        (outcome(200, "!!!!"), "failed the known answer test: it said '!!!!'"),
        (outcome(200, running={"size": 1, "context_length": 512}), "loaded with a context of 512"),
        (outcome(200, error="runner crashed"), "did not load and answer: runner crashed"),
        ({"seconds": 1, "error": "no usable reply"}, "no usable reply"),
    ],
)
def test_a_faster_value_that_verification_would_fail_is_dropped(fault, remark):
    _, step = run({512: fault})
    [finding] = read_tuning(dict(step.deployment.record)).findings
    assert (step.is_changed, finding.after) == (False, 1024)
    assert remark in finding.remarks[0]


def test_a_load_that_left_the_gpu_is_no_measurement():
    planner = replanner(NVIDIA, **SMALL)
    tuner = Tuner(planner, planner.deployment())
    step = tuner.step(NVIDIA, {})
    while step.trial:
        on_gpu = 5 if step.trial["options"]["num_batch"] == 512 else 10
        running = {"size": 10, "size_vram": on_gpu}
        found = outcome(1000 // on_gpu, running=running, log=None, holds_gpu=True)
        step = tuner.step(NVIDIA, {"outcome": found})
    assert not step.is_changed
    assert "batch 512 failed: qwen3:8b-fit has 5 B on the CPU" in tuning_lines(step.deployment)[2]


def test_a_tuned_plan_that_fails_is_remembered_so_that_it_is_not_tried_at_every_run():
    tuner, _ = run({512: outcome(200)})
    step = tuner.step(CPU, {"failure": "chat is resident, but was unloaded.\nRolled back."})

    assert (step.is_changed, step.deployment.models[0].parameters["num_batch"]) == (False, 1024)
    assert tuning_lines(step.deployment)[1:3] == [
        "  qwen3:8b-fit: batch 1024, unchanged: 100.0 (100.0 to 100.0) prompt tokens/s",
        "    batch 512 won, but the tuned plan failed: chat is resident, but was unloaded.",
    ]


def test_a_tuning_that_clients_cut_short_stores_nothing():
    tuner, _ = run({512: outcome(200)})
    made = tuner.step(CPU, {"is_busy": True}).deployment
    assert (made.record.tuning, made.owes_tuning, made.plan.models[0].batch) == (None, True, 1024)


def test_the_summary_says_when_the_time_ran_out():
    _, step = run({}, tune_seconds=3)
    assert tuning_lines(step.deployment)[-2:] == [
        "    batch 256 was not tried: that takes about 5 s, and 2 s were left.",
        "  The time ran out. Raise ollama_tune_seconds to try the rest.",
    ]
