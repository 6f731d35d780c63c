"""What the host is told of a model that drafts, or that is not wholly on the GPU."""

from ollama_deploy.deploy.questions import LONG_PROMPT
from ollama_deploy.deploy.record import digest
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment
from tests.unit.radeon.hosts import host, xtx

CHAT = {"name": "qwen3:8b-q4_K_M", "context": 8192, "resident": True}
SETTING = {"tag", "context", "batch", "parallel", "kv_cache_type"}


def served(*models):
    return deployment(host(xtx()), models=list(models), parallel=1, kv_cache_type="f16").models


def test_a_plan_with_none_of_these_has_the_parameters_and_the_key_that_hosts_hold():
    made = deployment(host(xtx()), models=[CHAT])
    [planned], [model] = made.plan.models, made.models

    setting = planned.model_dump(include=SETTING)
    assert model.parameters == {"num_ctx": 8192, "num_batch": planned.batch}
    assert model.load_key == digest(setting, "vulkan", made.plan.ollama_version)[:16]


def test_a_model_on_the_cpu_is_kept_off_the_gpu_and_spared_the_long_prompt():
    [on_gpu], [on_cpu] = served(CHAT), served(CHAT | {"device": "cpu"})

    assert (on_cpu.on_gpu, on_cpu.parameters["num_gpu"]) == (False, 0)
    assert [LONG_PROMPT in [q.label for q in m.questions] for m in (on_gpu, on_cpu)] == [
        True,
        False,
    ]
    assert on_cpu.spare_bytes > 24 * GIB > on_gpu.spare_bytes
    assert "num_gpu" not in deployment(models=[CHAT | {"device": "cpu"}]).models[0].parameters


def test_a_resident_on_the_cpu_takes_nothing_from_the_room_on_the_gpu():
    other = {"name": "qwen3:14b", "context": 8192, "resident": True, "device": "cpu"}

    assert served(CHAT, other)[0].spare_bytes == served(CHAT)[0].spare_bytes


def test_a_hang_while_drafting_does_not_bar_the_same_load_without():
    tag = {"name": "qwen3.6:27b-mtp-q4_K_M", "context": 8192}
    [drafting], [plain] = served(tag | {"draft": 3}), served(tag | {"draft": "off"})

    assert drafting.parameters["draft_num_predict"] == 3
    assert drafting.load_key != plain.load_key


def test_a_second_name_for_a_preloaded_model_takes_none_of_the_spare_memory():
    one = {"name": "qwen3:8b", "context": "8K", "preload": True}
    alone, twins = (deployment(models=m) for m in ([one], [one, one | {"serve_as": "other"}]))

    assert {model.spare_bytes for model in twins.models} == {alone.models[0].spare_bytes} != {0}
