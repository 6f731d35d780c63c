"""The planner's decisions, and its reasons for them."""

from unittest.mock import Mock

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.description import Blob, Description
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing import problem
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.request import MAX_MODELS, PlanRequest, Situation
from ollama_deploy.units import GIB
from tests.unit.sizing.builders import cards, description_of, keys_of

QUANTS = ("Q4_K_M", "Q3_K_M", "Q6_K", "Q8_0", "F16")
MODEL = description_of(quants=QUANTS)
STRIX = find_preset("strix-halo-128")


def planned(hardware, *descriptions, situation=None, server=None, **each):
    descriptions = descriptions or (MODEL,)
    models = tuple(ModelRequest(name=description.name, **each) for description in descriptions)
    request = PlanRequest(models=models, **server or {})
    return plan(request, descriptions, hardware, situation or Situation())


def choice(result):
    (model,) = result.models
    return model.quant, model.context // 1024, model.parallel, model.kv_cache_type, model.batch


def reasons(result):
    return {rejection.candidate: rejection.reason for rejection in result.rejected}


@pytest.mark.parametrize(
    ("gib", "expected"),
    [
        (8, ("Q4_K_M", 16, 1, "q8_0", 1024)),
        (13, ("Q6_K", 64, 1, "q8_0", 1024)),
        (20, ("Q8_0", 128, 1, "q8_0", 1024)),
        (47, ("Q8_0", 128, 4, "q8_0", 1024)),
        (80, ("Q8_0", 128, 4, "f16", 2048)),
    ],
)
def test_the_balanced_order(gib, expected):
    assert choice(planned(cards(gib))) == expected


@pytest.mark.parametrize(
    ("priority", "expected"),
    [
        ("quality", ("Q8_0", 32, 1)),
        ("context", ("Q4_K_M", 64, 1)),
        ("concurrency", ("Q4_K_M", 16, 4)),
    ],
)
def test_a_priority_moves_its_term_to_the_front(priority, expected):
    server = {"priority": priority}
    model = description_of(quants=("Q4_K_M", "Q8_0"))
    assert choice(planned(cards(12.5), model, server=server))[:3] == expected


def test_each_better_candidate_has_a_reason():
    lost = reasons(planned(cards(13)))
    for candidate in ("model:q8_0", "96K tokens", "2 slots", "f16 cache", "batch 2048"):
        assert "more than the 13.0 GiB usable" in lost[candidate]
    assert "only when the quant is asked for" in lost["model:f16"]


def test_narrow_and_wide_weights_wait_to_be_asked_for():
    refused = planned(cards(6.2))
    assert not refused.fits
    assert "nearest setting that fits is model:q3_k_m" in refused.refusal
    assert choice(planned(cards(80), quant=("F16",)))[0] == "F16"
    assert choice(planned(cards(80), description_of(quants=("F16", "F32"))))[0] == "F16"


def test_a_source_that_is_passed_over_is_explained():
    offered = MODEL.model_copy(update={"sources": ("model:q3_k_m",)})
    assert "under 4" in reasons(planned(cards(80), offered))["model:q3_k_m"]
    assert "only Q8_0" in reasons(planned(cards(80), offered, quant=("Q8_0",)))["model:q3_k_m"]


def test_a_pin_that_does_not_fit_gives_the_shortfall_and_the_nearest_setting():
    result = planned(cards(12), context=131072, quant=("Q4_K_M",))
    assert not result.fits
    assert "more than the 12.0 GiB usable" in result.refusal
    assert "nearest setting that fits is model:q4_k_m (Q4_K_M, 64K tokens" in result.refusal


def test_more_than_the_trained_context_cannot_be_had():
    result = planned(cards(80), context=262144)
    assert not result.fits
    assert "trained length, 128K tokens, and has no setting" in result.refusal


def test_a_one_slot_family_is_planned_with_the_slot_that_it_gets():
    result = planned(cards(80), description_of(family="qwen35"), server={"parallel": 4})
    assert (result.parallel, result.models[0].parallel) == (4, 1)
    assert "gives the qwen35 family only one slot" in reasons(result)["4 slots"]


def test_one_model_can_rule_a_quantized_cache_out_for_all():
    odd = description_of("odd", keys=keys_of(embedding_length=2560))
    assert planned(cards(10), MODEL, odd).kv_cache_type == "f16"
    pinned = planned(cards(80), MODEL, odd, server={"kv_cache_type": "q8_0"})
    assert "head size, 80" in pinned.refusal


def test_a_stored_quant_is_kept_except_for_quality():
    situation = Situation(stored_tags=frozenset({"model:q4_k_m"}))
    kept = planned(cards(80), situation=situation)
    assert choice(kept)[0] == "Q4_K_M"
    assert "already downloaded" in reasons(kept)["model:q8_0"]
    quality = planned(cards(80), situation=situation, server={"priority": "quality"})
    assert choice(quality)[0] == "Q8_0"


def test_a_quant_that_does_not_fit_the_disk_is_no_candidate():
    result = planned(cards(80), situation=Situation(disk_free_bytes=7 * GIB))
    assert choice(result)[0] == "Q6_K"
    assert "of disk" in reasons(result)["model:q8_0"]


def test_a_deployed_plan_stays_for_as_long_as_it_fits():
    first = planned(cards(20))
    situation = Situation(deployed=first.choices())
    assert planned(cards(80), situation=situation).environment == first.environment
    assert choice(planned(cards(13), situation=situation)) == choice(planned(cards(13)))


@pytest.mark.parametrize("machine", [cards(20), cpu_hardware(24 * GIB)])
def test_a_deployed_plan_outlasts_the_loss_of_a_few_mib(machine):
    first = planned(machine)
    short_bytes = first.usable_bytes - first.models[0].required_bytes + 2**24
    gpus = tuple(gpu.replace(held_bytes=short_bytes) for gpu in machine.gpus)
    tight = machine.replace(gpus=gpus, ram_held_bytes=4 * GIB + (0 if gpus else short_bytes))

    kept = planned(tight, situation=Situation(deployed=first.choices()))

    assert choice(kept) == choice(first) != choice(planned(tight))


def test_memory_that_other_programs_hold_is_subtracted_and_named():
    busy = cpu_hardware(32 * GIB).model_copy(update={"ram_held_bytes": 20 * GIB})
    result = planned(busy)
    assert result.usable_bytes == 12 * GIB
    assert "Other programs hold 20.0 GiB of RAM." in result.notes


def test_swapped_models_each_have_the_whole_card_and_resident_ones_share_it():
    other = description_of("other")
    swapped, resident = (planned(cards(24), MODEL, other, resident=r) for r in (False, True))
    assert [model.context for model in swapped.models] == [131072, 131072]
    assert sum(model.total_bytes for model in resident.models) < 24 * GIB
    loaded = [result.environment["OLLAMA_MAX_LOADED_MODELS"] for result in (swapped, resident)]
    assert loaded == ["1", "3"]  # with a place for a model from outside the plan


def test_residents_must_pass_ollamas_own_eviction_test():
    # Ollama counts an f16 cache in every layer, several times what these windows take.
    windowed = keys_of("gemma3", attention__sliding_window=1024)
    pair = [description_of(name, ("Q4_K_M",), keys=windowed) for name in ("one", "two")]
    result = planned(cards(24), *pair, resident=True, context=131072)
    assert result.models[0].required_bytes < 24 * GIB
    assert "Ollama would unload a resident model" in result.refusal


def test_one_file_cannot_be_resident_with_two_settings():
    blobs = (Blob(digest="sha256:1", size_bytes=GIB),)
    pair = [description_of(name, ("Q4_K_M",), blobs=blobs) for name in ("one", "two")]
    models = tuple(
        ModelRequest(name=name, context=context, resident=True)
        for name, context in (("one", 4096), ("two", 8192))
    )
    assert "reloads it at each switch" in plan(PlanRequest(models=models), pair, cards(80)).notes[0]


def test_the_default_context_is_lowered_until_every_model_fits():
    result = planned(cards(24), description_of("small"), description_of("large", billions=30))
    small, large = (model.context for model in result.models)
    assert small > large
    assert result.environment["OLLAMA_CONTEXT_LENGTH"] == str(large)


def test_a_model_stays_on_one_card_only_if_ollama_keeps_it_there():
    pins = {"quant": ("Q4_K_M",), "server": {"parallel": 1, "kv_cache_type": "q4_0"}}
    short, long = (planned(cards(24, 24), context=n, **pins).models[0] for n in (8192, 131072))
    assert short.gpu_bytes[1] == 0
    assert long.total_bytes < 20 * GIB
    assert all(long.gpu_bytes)


def test_spreading_is_forced_where_ollama_would_overfill_one_card():
    wide_heads = keys_of(attention__key_length=512, attention__value_length=512)
    model = description_of(quants=("Q4_K_M",), keys=wide_heads)
    server = {"parallel": 1, "kv_cache_type": "f16"}
    result = planned(cards(24, 24), model, context=49152, server=server)
    assert result.fits
    assert result.environment["OLLAMA_SCHED_SPREAD"] == "1"


def test_f16_is_not_missed_where_it_is_cheaper_than_q8_0():
    # Two full layers save less in q8_0 than an f16 copy of one takes on each of three cards.
    keys = keys_of("gemma3", block_count=16, attention__sliding_window=1024)
    model, machine = description_of(quants=("Q4_K_M",), keys=keys), cards(6.5, 6.5, 6.5)
    pins = {"context": 131072, "server": {"parallel": 4, "kv_cache_type": "q8_0"}}
    assert not planned(machine, model, **pins).fits
    assert choice(planned(machine, model))[1:4] == (128, 4, "f16")


def test_host_caches_are_bounded_by_spare_ram_from_0_30():
    tight = planned(cpu_hardware(12 * GIB))
    spare_bytes = tight.usable_bytes - tight.models[0].required_bytes
    assert int(tight.environment["LLAMA_ARG_CACHE_RAM"]) * 2**20 <= spare_bytes / 2
    old = planned(cards(24), server={"ollama_version": "0.24.0"})
    assert "LLAMA_ARG_CACHE_RAM" not in old.environment


def test_a_tag_for_a_later_ollama_is_refused_and_odd_requirements_are_ignored():
    assert "needs Ollama 9.0" in planned(cards(80), description_of(requires="9.0")).refusal
    assert planned(cards(80), description_of(requires="any")).fits


class TestTheStrixHaloLoadHang:
    def test_the_unproven_range_is_entered_for_context_alone(self):
        model = description_of(quants=("Q4_K_M",), billions=120, keys=keys_of(expert_count=8))
        result = planned(STRIX.hardware(backend="rocm"), model)
        assert choice(result) == ("Q4_K_M", 128, 1, "q8_0", 512)
        assert 76 * GIB < result.models[0].total_bytes < 85 * GIB
        assert "only to gain a longer context" in reasons(result)["batch 1024"]

    def test_but_not_for_a_better_quant(self):
        model = description_of(quants=("Q4_K_M", "Q5_K_M"), billions=112)
        lost = reasons(planned(STRIX.hardware(), model))
        assert "only to gain a longer context" in lost["model:q5_k_m"]

    def test_nothing_is_planned_above_the_limit_until_it_is_raised(self):
        model = description_of(quants=("Q6_K",), billions=122)
        assert "hang the kernel" in planned(STRIX.hardware(), model).refusal
        assert planned(STRIX.hardware(max_load_bytes=105 * GIB), model).fits


@pytest.mark.parametrize(
    ("description", "fields", "complaint"),
    [
        (MODEL, {"quant": ("Q5_0",)}, "but not as Q5_0"),
        (MODEL, {"context": 4096, "min_context": 8192}, "larger minimum"),
        (Description(name="m", variants=MODEL.variants, pinned_quant="Q4_K_M"),
         {"quant": ("Q8_0",)}, "names the quant Q4_K_M"),
    ],
)  # fmt: skip
def test_contradictions_are_bad_input(description, fields, complaint):
    with pytest.raises(BadInputError, match=complaint):
        planned(cards(80), description, **fields)


def test_two_models_cannot_share_a_served_name():
    with pytest.raises(BadInputError, match="Two models would be served as"):
        planned(cards(80), MODEL, MODEL)


def test_too_many_models_are_refused_before_any_is_looked_up(command):
    names = " ".join(f"no-such-model-{number}" for number in range(MAX_MODELS + 1))
    result = command(f"plan {names} --hardware h100 --offline")
    assert "65 models are named, and one plan holds at most 64" in result.err


@pytest.mark.parametrize("resident", [False, True])
def test_each_model_is_sized_and_placed_as_often_however_many_there_are(resident, monkeypatch):
    def calls_for_each(count):
        with monkeypatch.context() as patch:
            spies = [Mock(wraps=problem.Footprint), Mock(wraps=problem.place)]
            patch.setattr(problem, "Footprint", spies[0])
            patch.setattr(problem, "place", spies[1])
            models = [description_of(f"model{number}") for number in range(count)]
            assert planned(cards(100 * count), *models, resident=resident).fits
        return [spy.call_count / count for spy in spies]

    for few, many in zip(calls_for_each(4), calls_for_each(MAX_MODELS), strict=True):
        assert 0 < many <= few
