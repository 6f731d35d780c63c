"""The batch and the slots that a Strix Halo's backends get."""

import pytest

from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.request import Situation
from tests.unit.sizing.builders import cards, description_of, keys_of
from tests.unit.sizing.test_planner import planned, reasons

VULKAN, ROCM = (find_preset("strix-halo").hardware(backend=name) for name in ("vulkan", "rocm"))
EXPERTS = {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768}
DENSE = description_of("dense")
MOE = description_of("moe", keys=keys_of("qwen3moe", **EXPERTS))
DEEPSEEK = description_of("deepseek", keys=keys_of("deepseek4", **EXPERTS))
MEAN, LAST = 1, 3


def batches(result):
    assert result.fits
    return [model.batch for model in result.models]


def deployed(result, *, batch=None, **changes):
    choices = result.choices()
    models = tuple(m.model_copy(update={"batch": batch or m.batch}) for m in choices.models)
    return Situation(
        deployed=choices.model_copy(update={"models": models, **changes}),
        stored_tags=frozenset(model.tag for model in models),
    )


@pytest.mark.parametrize(
    ("hardware", "model", "context", "batch"),
    [
        (VULKAN, MOE, 131072, 512),
        (VULKAN, MOE, 4096, 512),
        (VULKAN, DENSE, 16384, 512),
        (VULKAN, DENSE, 16385, 256),
        (VULKAN, DEEPSEEK, 32768, 256),
        (find_preset("strix-halo-windows").hardware(), DENSE, 32768, 256),
        (ROCM, MOE, 131072, 2048),
        (ROCM, DENSE, 131072, 512),
        (cards(80), DENSE, 32768, 2048),
    ],
)
@pytest.mark.parametrize("version", ["0.24.0", "0.40.16"])
def test_the_batch_goes_by_backend_and_kind(hardware, model, context, batch, version):
    result = planned(hardware, model, context=context, server={"ollama_version": version})
    assert batches(result) == [batch]


def test_each_model_has_its_own_limit_and_its_reason():
    result = planned(VULKAN, DENSE, MOE)
    assert batches(result) == [256, 512]
    assert "a dense model" in reasons(result)["dense with batch 512"]
    assert "on Vulkan" in reasons(result)["moe with batch 1024"]


@pytest.mark.parametrize(
    ("keys", "on_vulkan", "on_cuda"),
    [
        (keys_of("bert", pooling_type=MEAN), 8192, 8192),
        (keys_of("llama", pooling_type=MEAN), 8192, 8192),
        (keys_of("llama", pooling_type=LAST, attention__causal=False), 8192, 8192),
        (keys_of("qwen3", pooling_type=LAST), 512, 2048),
    ],
)
def test_only_an_embedder_that_reads_in_pieces_gets_less_than_its_context(keys, on_vulkan, on_cuda):
    model = description_of(keys=keys, billions=1)
    assert batches(planned(VULKAN, model, context=8192)) == [on_vulkan]
    assert batches(planned(cards(80), model, context=8192)) == [on_cuda]


@pytest.mark.parametrize(("architecture", "noted"), [("gemma3", False), ("gemma4", True)])
def test_an_image_that_outgrows_the_batch_is_noted(architecture, noted):
    result = planned(VULKAN, description_of(keys=keys_of(architecture), projector_bytes=2**30))
    assert batches(result) == [256]
    assert any("An image takes" in note for note in result.notes) == noted


@pytest.mark.parametrize("priority", ["balanced", "concurrency"])
def test_rocm_gets_one_slot(priority):
    result = planned(ROCM, MOE, server={"priority": priority})
    assert result.environment["OLLAMA_NUM_PARALLEL"] == "1"
    assert "mixed up the answers" in reasons(result)["more slots"]
    assert planned(VULKAN, MOE, server={"priority": priority}).parallel == 4


def test_pinned_slots_are_refused_on_rocm():
    result = planned(ROCM, MOE, server={"parallel": 2})
    assert not result.fits
    assert "Ask for one slot, or use the vulkan backend" in result.refusal
    assert "1 slot" in result.refusal.partition("nearest setting")[2]
    assert planned(ROCM, MOE, server={"parallel": 1}).fits


def test_a_pin_that_no_planned_model_would_get_is_only_noted_on_rocm():
    result = planned(ROCM, description_of(family="qwen35"), server={"parallel": 4})
    assert (result.fits, result.environment["OLLAMA_NUM_PARALLEL"]) == (True, "1")
    assert "The server gets 1 slot, not 4" in result.notes[0]


@pytest.mark.parametrize(
    ("hardware", "model", "unsafe"),
    [
        (VULKAN, MOE, {"batch": 2048}),
        (VULKAN, DENSE, {"batch": 512}),
        (ROCM, DENSE, {"batch": 2048}),
        (ROCM, MOE, {"parallel": 4}),
    ],
)
@pytest.mark.parametrize("priority", ["balanced", "quality"])
def test_an_unsafe_deployed_plan_is_planned_again_with_its_quant(hardware, model, unsafe, priority):
    server = {"priority": priority}
    safe = planned(hardware, model, quant=("Q4_K_M",), server=server)
    situation = deployed(safe, kv_cache_type="q8_0", **unsafe)

    again = planned(hardware, model, situation=situation, server=server)
    settled = planned(hardware, model, situation=deployed(again), server=server)

    assert again.choices() == settled.choices() == safe.choices()
    assert "planned again" in again.notes[0]
    assert not settled.notes


@pytest.mark.parametrize(("hardware", "model"), [(VULKAN, DENSE), (VULKAN, MOE), (ROCM, MOE)])
def test_a_safe_deployed_plan_is_kept_though_a_better_one_fits(hardware, model):
    modest = planned(hardware, model, context=8192, server={"parallel": 1})
    situation = deployed(modest, batch=512)
    assert planned(hardware, model, situation=situation).choices() == situation.deployed
