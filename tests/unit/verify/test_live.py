"""Judging the survey's look at a simulated GPU server."""

import pytest

from ollama_deploy.verify.causes import LOST_GPU
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.live import live_problems
from tests.unit.deploy.builders import deployment
from tests.unit.strix_halo.machines import tuned
from tests.unit.verify.server_logs import filtered, llama_server, recorded

NAME = "registry.ollama.ai/library/qwen3:8b-fit"
SERVER = {"pid": 7, "version": "0.40.16", "listeners": [], "environment": {}}
ON_THE_CPU = filtered(recorded("llama-runner-cpu"))
SOME_LAYERS = filtered(llama_server(name="some-layers"))


def problems(*loaded, preload=False, has_room=True, is_deployed=True, were_on_cpu=(), **found):
    made = deployment(tuned(), models=[{"name": "qwen3:8b", "context": 8192, "preload": preload}])
    evidence = Evidence(
        **SERVER | found, loaded=loaded, due_to_load=[NAME] * (preload and has_room)
    )
    return " ".join(
        live_problems(made.replace(is_deployed=is_deployed, were_on_cpu=were_on_cpu), evidence)
    )


def model(context=8192, size_vram=9, **changes):
    running = {"name": "qwen3:8b-fit", "size": 9, "size_vram": size_vram, "context_length": context}
    healthy = {"names": [NAME], "state": "answering", "log": filtered(llama_server())}
    return {**healthy, "running": running, **changes}


def test_a_healthy_server_has_no_problem_whether_or_not_its_model_is_loaded():
    assert (problems(), problems(model()), problems(model(state="busy"))) == ("", "", "")


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (model(state="hung"), "its runner is hung"),
        (model(state="hung", running=None), "is being loaded, but its runner is hung"),
        (model(state="hung", running=None, names=[], pid=8), "outside the plan (pid 8) is hung"),
        (model(state="failing", error="CUDA error"), "gives no token: CUDA error"),
        (model(size_vram=0, log=ON_THE_CPU), LOST_GPU),
        (model(log=ON_THE_CPU), LOST_GPU),
        (model(context=512, log=ON_THE_CPU), LOST_GPU),
        (model(log=SOME_LAYERS), "only 20 of 31 layers"),
    ],
)
def test_a_loaded_model_that_is_broken_is_a_problem(found, expected):
    assert expected in problems(found)


def test_a_model_that_is_still_loading_is_no_problem():
    assert problems(model(state="loading", running=None, log=()), preload=True) == ""


def test_a_spill_is_not_ours_if_a_client_or_an_earlier_plan_chose_the_settings():
    assert problems(model(context=262144, log=SOME_LAYERS)) == ""
    assert problems(model(log=SOME_LAYERS), is_deployed=False) == ""


def test_a_runner_that_was_asked_onto_the_cpu_is_no_lost_gpu():
    asked = model(size_vram=0, log=filtered(recorded("ollama-0.33-embedder-on-cpu")))
    assert "with num_gpu 0, by a client or an earlier plan" in problems(asked)
    assert problems(asked, is_deployed=False) == ""


def test_nor_is_a_model_that_the_last_run_kept_on_the_cpu():
    found, last = model(size_vram=0, log=ON_THE_CPU), {NAME: ON_THE_CPU}
    assert problems(found, last_loads=last, were_on_cpu=("qwen3:8b",), is_deployed=False) == ""


def test_a_load_that_is_gone_from_the_log_is_judged_by_the_runners_devices():
    assert problems(model(log=None, holds_gpu=True)) == ""
    assert "has no GPU open" in problems(model(log=None))


def test_the_last_load_shows_a_lost_gpu_after_the_model_has_expired():
    assert LOST_GPU in problems(last_loads={NAME: ON_THE_CPU})
    assert problems(last_loads={NAME: filtered(llama_server())}) == ""


def test_a_server_that_is_silent_or_cannot_read_its_names_is_a_problem():
    assert "not answering" in problems(version=None)
    assert "cannot list its models: permission denied" in problems(api_error="permission denied")
    assert "cannot read qwen3:8b-fit" in problems(unreadable=[NAME])


def test_an_open_port_needs_a_table_that_outlasts_a_flush():
    public = [{"address": "0.0.0.0", "port": 11434, "ours": True}]

    assert "is not in the kernel" in problems(listeners=public)
    assert "a flush" in problems(listeners=public, firewall={"ollama_deploy": ["drop"]})
    assert problems(listeners=public, firewall={"ollama_deploy": ["flags owner"]}) == ""


def test_a_preloaded_model_must_be_loaded_unless_a_clients_has_its_place():
    assert "is to be preloaded" in problems(preload=True)
    assert problems(model(), preload=True) == problems(preload=True, has_room=False) == ""
