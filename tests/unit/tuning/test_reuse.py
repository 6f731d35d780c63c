"""What later runs make of a stored result."""

import json

import pytest

from ollama_deploy.models.description import Blob
from ollama_deploy.report.tuning import tuning_lines, tuning_notes
from ollama_deploy.tuning.plans import TUNING_DROPPED, with_tuning
from ollama_deploy.tuning.result import read_tuning
from ollama_deploy.units import GIB
from tests.unit.deploy import builders
from tests.unit.deploy.test_record import NVIDIA
from tests.unit.radeon import hosts
from tests.unit.tuning.machines import DRAFTING, holding, replanner, tune, with_speeds

MODELS = {"models": [DRAFTING]}
TUNED = {"num_ctx": 32768, "num_batch": 512, "draft_num_predict": 5, "use_mmap": False}
CARD = hosts.host(hosts.xtx())


@pytest.fixture(scope="module")
def tuned():
    machine = with_speeds(
        draft_5={"generation": 60}, batch_512={"prompt": 1300}, mmap_False={"load_seconds": 4}
    )
    return tune(machine, replanner(**MODELS)).deployment


@pytest.fixture(scope="module")
def on_rocm():
    machine = with_speeds(backend_rocm={"prompt": 2000}, batch_1024={"prompt": 2500})
    return tune(machine, replanner(CARD, tune_seconds="1h")).deployment


def next_run(deployed, host=NVIDIA, /, **variables):
    return replanner(holding(host, deployed), **variables).deployment()


def test_a_host_without_the_option_gets_the_plan_and_record_that_it_always_did():
    made = replanner(tune=False).deployment()
    assert made == builders.deployment(NVIDIA)
    assert "tuning" not in made.record.model_dump()
    assert (tuning_lines(made), tuning_notes(made)) == ([], ())


def test_turning_it_on_takes_a_host_off_the_fast_path_and_changes_no_file():
    plain = replanner(tune=False).deployment()
    assert next_run(plain, tune=False).is_in_place
    made = next_run(plain)
    assert (made.owes_tuning, made.is_in_place, made.record) == (True, False, plain.record)


@pytest.mark.parametrize("is_on", [True, False])
def test_the_result_is_the_deployed_plan_with_the_option_on_or_off(tuned, is_on):
    made = next_run(tuned, **MODELS, tune=is_on)

    assert (made.is_in_place, made.is_deployed, made.owes_tuning) == (True, True, False)
    assert json.dumps(made.models[0].parameters) == json.dumps(TUNED)  # false, and not 0
    assert made.record.model_dump(mode="json") == tuned.record.model_dump(mode="json")
    assert tuning_lines(made) == tuning_lines(tuned)
    assert tuning_notes(made)[0].startswith("Tuning on this host chose draft 5 for qwen3.6:27b-fit")


@pytest.mark.parametrize(
    "variables",
    [
        {"models": [DRAFTING | {"serve_as": "chat"}]},
        {"models": [DRAFTING | {"preload": True}]},
        {"min_speed": 1},
        {"keep_alive": "1h"},
        {"backend": "cuda"},
        {"tune_seconds": "1h"},
    ],
)
def test_it_outlasts_a_change_that_leaves_the_load_the_same(tuned, variables):
    made = next_run(tuned, **MODELS | variables)
    assert (made.models[0].parameters, made.owes_tuning) == (TUNED, False)
    assert next_run(made, **MODELS | variables).is_in_place


@pytest.mark.parametrize(
    ("host", "variables"),
    [
        (NVIDIA, {"version": "0.40.17"}),
        (builders.survey(128 * GIB, nvidia=NVIDIA.nvidia), {}),
        (NVIDIA, {"models": [DRAFTING | {"context": "16K"}]}),
        (NVIDIA, {"models": [DRAFTING | {"draft": 2}]}),
        (NVIDIA, {"models": [DRAFTING | {"quant": "q4_K_M"}]}),
        (NVIDIA, {"models": ["qwen3:8b"]}),
        (NVIDIA, {"models": ["qwen3:8b", DRAFTING]}),
        (NVIDIA, {"forget_tuning": True}),
    ],
)
@pytest.mark.parametrize("is_on", [True, False])
def test_it_goes_with_the_release_the_hardware_or_the_model(tuned, host, variables, is_on):
    made = next_run(tuned, host, **MODELS | variables, tune=is_on)

    assert made.plan.choices() == builders.deployment(host, **MODELS | variables).plan.choices()
    assert (made.record.tuning, made.owes_tuning, made.is_in_place) == (None, is_on, False)
    assert (TUNING_DROPPED in made.notes) == (not is_on and "forget_tuning" not in variables)


def test_it_goes_when_the_tag_has_other_weights(tuned):
    planner = replanner(holding(NVIDIA, tuned), **MODELS)
    [found] = planner.descriptions
    blobs = (Blob(digest="sha256:" + "1" * 64, size_bytes=GIB),)
    planner.descriptions = [
        found.replace(variants=tuple(each.replace(blobs=blobs) for each in found.variants))
    ]
    made = planner.deployment()
    assert (made.owes_tuning, made.plan) == (True, replanner(**MODELS).deployment().plan)


@pytest.mark.parametrize(("seconds", "is_due"), [(30, False), (60, False), (61, True), (-1, True)])
def test_a_tuning_that_ran_out_of_time_is_done_again_when_it_gets_more(tuned, seconds, is_due):
    short = with_tuning(tuned, read_tuning(dict(tuned.record)).replace(short_budget=60))
    assert next_run(short, **MODELS, tune_seconds=seconds).owes_tuning == is_due
    assert next_run(short, **MODELS, tune_seconds=seconds, tune=False).is_in_place


@pytest.mark.parametrize("damage", [{"key": 1}, {"changes": [["batch"]]}, {"later": "key"}])
def test_a_result_that_cannot_be_read_is_measured_again(tuned, damage):
    damaged = tuned.replace(record=tuned.record.replace(tuning=tuned.record.tuning | damage))
    made = next_run(damaged, **MODELS)
    assert (made.owes_tuning, made.record.tuning) == (True, None)


@pytest.mark.parametrize("variables", [{}, {"tune": False}, {"min_speed": 1}])
def test_a_tuned_backend_stays(on_rocm, variables):
    made = next_run(on_rocm, CARD, **variables)
    assert (made.record.backend, made.plan.models[0].batch) == ("rocm", 1024)
    assert (made.owes_tuning, made.is_in_place) == (False, "min_speed" not in variables)


@pytest.mark.parametrize(
    "variables", [{"backend": "vulkan"}, {"version": "0.40.17"}, {"forget_tuning": True}]
)
def test_a_tuned_backend_gives_way_to_a_pin_and_goes_with_its_result(on_rocm, variables):
    made = next_run(on_rocm, CARD, **variables)
    assert (made.record.backend, made.plan.models[0].batch) == ("vulkan", 512)
    assert made.owes_tuning
