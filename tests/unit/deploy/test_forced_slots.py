"""`ollama_force_parallel`, on a simulated Strix Halo with the write-up's model."""

from types import SimpleNamespace

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.serving import frees_slots

from ollama_deploy.deploy.deployment import decide
from ollama_deploy.deploy.forced_slots import SERVERS_SWITCH
from ollama_deploy.transaction_steps import stages_to_run
from tests.unit.deploy.builders import deployment, description, settings
from tests.unit.strix_halo.machines import refusal, tuned

QWEN = {"name": "qwen3.5:122b", "context": "64K"}
FORCED = {"models": [QWEN], "parallel": 3, "force_parallel": True}


def test_each_slot_is_sized_labelled_and_questioned():
    held, forced = (deployment(tuned(), **FORCED | {"force_parallel": on}) for on in (False, True))
    [one], [three], [served] = held.plan.models, forced.plan.models, forced.models

    assert (one.parallel, three.parallel, len(served.slot_questions)) == (1, 3, 3)
    assert three.kv_cache_bytes == 3 * one.kv_cache_bytes
    assert three.recurrent_state_bytes == 3 * one.recurrent_state_bytes > 0
    assert (held.models[0].own, served.own) == ({}, {"family": "qwen35moe-parallel"})
    assert [made.environment.public.get(SERVERS_SWITCH) for made in (held, forced)] == [None, "1"]


@pytest.mark.parametrize("name", ["qwen3.5:122b", "qwen3.6:27b"])  # near the limit; could draft
def test_the_plan_has_several_slots_even_if_no_number_is_given(name):
    assert deployment(tuned(), models=[name], force_parallel=True).plan.models[0].parallel > 1


def test_slots_that_do_not_fit_are_refused_with_what_would():
    model = {"name": "qwen3.5:122b", "context": "256K", "quant": "q4_K_M"}
    said = refusal(tuned(), models=[model], force_parallel=True, kv_cache_type="f16")
    assert said.endswith("256K tokens, 2 slots, q8_0 cache).")
    assert "1 slot" in refusal(tuned(), models=[model], force_parallel=True, max_load="82GiB")


@pytest.mark.parametrize("parallel", [2, "auto"])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"version": "0.24.0"}, "needs 0.30 or later"),
        ({"backend": "rocm", "allow_known_issues": True}, "ROCm on Strix Halo has mixed up"),
    ],
)
def test_it_is_refused_where_it_is_known_to_be_unsafe(change, said, parallel):
    assert said in refusal(tuned(), **FORCED | change | {"parallel": parallel})


@pytest.mark.parametrize("change", [{"models": ["qwen3:8b"], "version": "0.24.0"}, {"parallel": 1}])
def test_with_nothing_to_lift_it_changes_nothing_and_says_so(change):
    made = deployment(tuned(), **FORCED | change)

    assert (made.models[0].own, SERVERS_SWITCH in made.environment.public) == ({}, False)
    assert "ollama_force_parallel has no effect" in " ".join(made.notes)


def test_another_one_slot_family_keeps_its_one_slot():
    other = description("qwen3:8b")
    other = other.replace(variants=tuple(v.replace(family="lfm2") for v in other.variants))
    wanted = settings(**FORCED | {"models": [QWEN, "qwen3:8b"]})

    made = decide(tuned(), wanted, [description(QWEN["name"]), other])

    assert [(m.parallel, s.own) for m, s in zip(made.plan.models, made.models, strict=True)] == [
        (3, {"family": "qwen35moe-parallel"}),
        (1, {}),
    ]
    assert SERVERS_SWITCH not in made.environment.public


@pytest.mark.parametrize("reported", ["", f"{SERVERS_SWITCH}:false ", f"{SERVERS_SWITCH}:true "])
def test_only_a_switch_that_the_server_reports_as_on_spares_the_label(reported):
    """The line is simulated: no release that we could run has the switch."""
    line = f'level=INFO msg="server config" env="map[OLLAMA_NUM_PARALLEL:3 {reported}http_proxy:]"'
    assert frees_slots(SimpleNamespace(read_log=lambda: [line])) == ("true" in reported)


def test_no_choice_of_tags_leaves_forced_slots_unverified():
    forced, plain = (deployment(tuned(), **asked).model_dump() for asked in (FORCED, {}))

    assert stages_to_run(forced, ["server", "models"]) == ["server", "models", "verify"]
    assert stages_to_run(forced, ["server"]) == ["server"]
    assert stages_to_run(plain, ["server", "models"]) == ["server", "models"]
