"""One model under two names."""

import pytest

from ollama_deploy.models.request import ModelRequest
from ollama_deploy.report.plan import model_lines
from ollama_deploy.sizing import planner
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment, description, survey

NAME = "qwen3:8b"


def planned(*served, deployed=None):
    models = tuple(ModelRequest(name=NAME, serve_as=name, resident=True) for name in served)
    found, situation = [description(NAME)] * len(models), Situation(deployed=deployed)
    return plan(PlanRequest(models=models), found, cpu_hardware(24 * GIB), situation)


def test_a_second_name_costs_nothing_and_its_plan_is_kept():
    one, two = planned("a"), planned("a", None)

    assert [model.serve_as for model in two.models] == ["a", "qwen3:8b-fit"]
    assert [model.replace(serve_as="a") for model in two.models] == [*one.models] * 2
    assert two.environment == one.environment
    assert planned("a", None, deployed=two.choices()).choices() == two.choices()


def test_a_host_on_which_they_were_planned_apart_keeps_its_plan():
    choices = planned("a", "b").choices()
    small = choices.models[0].replace(tag=NAME, context=4096, batch=512)
    apart = choices.replace(models=(small, small.replace(context=8192)), parallel=1, max_loaded=2)
    apart = apart.replace(default_context=8192, prompt_cache_mib=0, checkpoints=2)

    assert planned("a", "b", deployed=apart).choices() == apart

    unbounded = apart.replace(max_loaded=None, prompt_cache_mib=None, checkpoints=None)
    assert planned("a", "b", deployed=unbounded).choices().models == apart.models


POET = {"name": NAME, "serve_as": "poet", "system": "Answer in rhyme."}
HELD = {"name": NAME, "serve_as": "held", "preload": True}


def redeployed(before, ram_bytes, models):
    host = survey(ram_bytes, record=before.record.model_dump(mode="json"))
    return deployment(host, models=models)


@pytest.mark.parametrize("others", [[], ["qwen3:4b"]])
@pytest.mark.parametrize("held", [HELD, HELD | {"preload": False, "resident": True}])
@pytest.mark.parametrize("step", [1, -1])
def test_a_runner_is_sized_once_and_as_resident_if_one_of_its_names_is(step, held, others):
    models = [*[held, POET][::step], *others]
    one, two = (deployment(survey(24 * GIB), models=m) for m in ([held, *others], models))

    assert [m.choice() for m in two.plan.models[1:]] == [m.choice() for m in one.plan.models]
    assert two.plan.models[0].choice() == two.plan.models[1].choice()
    assert (two.plan.environment, two.plan.notes) == (one.plan.environment, one.plan.notes)
    assert redeployed(two, 24 * GIB, models).record == two.record
    _, *sizes = model_lines(one.plan, one.plan.models[0])
    for twin in two.plan.models[:2]:
        assert [*model_lines(two.plan, twin)] == [f"served as {twin.serve_as}, resident", *sizes]


@pytest.mark.parametrize("others", [[], ["qwen3:4b"]])
@pytest.mark.parametrize("ram_gib", [20, 24, 32, 128])
def test_a_host_that_sized_a_preloaded_name_apart_is_left_as_it_is(monkeypatch, ram_gib, others):
    models = [HELD, {"name": NAME, "serve_as": "plain"}, *others]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(planner, "plan_twins_once", lambda solve, *rest: solve(*rest))
        before = deployment(survey(ram_gib * GIB), models=models)

    assert redeployed(before, ram_gib * GIB, models).record == before.record
