"""One model under two names."""

from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import description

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
