"""Plans with two budgets: experts or layers in RAM, and embedders on the CPU."""

import re

import pytest

from ollama_deploy.models.request import ModelRequest
from ollama_deploy.sizing.machines import cpu_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import find_preset, kernel_ram_bytes
from ollama_deploy.sizing.request import PlanRequest, Situation
from ollama_deploy.units import GIB, MIB
from tests.unit.sizing.builders import description_of, keys_of, with_experts, with_mtp_tags
from tests.unit.sizing.test_drafting import HYBRID
from tests.unit.sizing.test_planner import planned, reasons

DENSE = description_of(billions=70)
EMBEDDER = description_of(
    "embedder",
    ("F16",),
    billions=0.137,
    keys=keys_of("nomic-bert", block_count=12, embedding_length=768, context_length=2048,
                 feed_forward_length=3072, attention__head_count=12, pooling_type=1),
)  # fmt: skip


def moe(billions, **keys):
    return with_experts(description_of(billions=billions, keys=keys_of(**keys)))


def machine(ram_gib=64, gpus=1):
    ram_bytes = ram_gib and kernel_ram_bytes(ram_gib * GIB)
    return find_preset("rtx-4090").hardware(ram_bytes=ram_bytes, gpus=gpus)


@pytest.mark.parametrize("gpus", [1, 2])
def test_experts_that_do_not_fit_stay_in_ram(gpus):
    result = planned(machine(gpus=gpus), moe(100))
    (model,) = result.models

    assert (model.fits, model.offload, model.quant) == (True, "experts", "Q4_K_M")
    assert (model.context, model.parallel) == (65536, 1)
    assert model.gpu_weights_bytes == model.weights_bytes - model.offloaded_bytes
    # The cards are full, but for the layers that are counted to be safe.
    assert 0 <= model.usable_bytes - model.required_bytes < 2 * model.weights_bytes / 32
    assert model.parameters.keys() == {"num_ctx", "num_batch"}  # the engine places the layers
    assert "more of the weights in RAM" in reasons(result)["2 slots"]


def test_ram_does_not_change_a_plan_that_reaches_the_working_context():
    for priority in ("balanced", "context", "speed"):
        plans = [planned(machine(gib), moe(24), server={"priority": priority}) for gib in (0, 64)]
        assert plans[0].choices().models == plans[1].choices().models


def test_experts_make_way_for_the_working_context_unless_speed_comes_first():
    tight = moe(34)
    on_card, longer = planned(machine(None), tight), planned(machine(), tight)
    fast = planned(machine(), tight, server={"priority": "speed"})

    assert on_card.models[0].context < 65536
    assert "Add --ram" in on_card.notes[0]
    assert (longer.models[0].context, longer.models[0].offload) == (65536, "experts")
    assert (fast.models[0].context, fast.models[0].offload) == (on_card.models[0].context, "none")
    assert not planned(machine(None), tight, server={"priority": "speed"}).notes


def test_a_pin_may_put_more_in_ram_and_is_slower_for_it():
    auto, pinned = (planned(machine(), moe(50), quant=q).models[0] for q in ((), ("Q8_0",)))

    assert pinned.offloaded_bytes > auto.offloaded_bytes > 0
    assert pinned.tokens_per_second.expected < auto.tokens_per_second.expected


def test_only_a_pinned_draft_runs_with_experts_in_ram():
    model = with_mtp_tags(with_experts(description_of(billions=50, keys=HYBRID)))
    auto, pinned = (planned(machine(), model, draft=n).models[0] for n in (None, 2))

    assert (auto.offload, auto.draft_tokens, auto.tag) == ("experts", 0, "model:q4_k_m")
    assert (pinned.offload, pinned.draft_tokens) == ("experts", 2)
    assert "drafting may gain less" in pinned.speed_caveat


@pytest.mark.parametrize("billions", [45, 100, 180])
def test_the_ram_that_a_refusal_names_is_enough(billions):
    refused = planned(machine(None), moe(billions))
    gib = int(re.search(r"experts in RAM given .* \(--ram (\d+)GiB\)", refused.refusal)[1])

    assert planned(machine(gib), moe(billions)).models[0].context >= 65536
    assert not planned(machine(gib // 3), moe(billions)).fits


@pytest.mark.parametrize(
    ("hardware", "model", "options", "cause"),
    [
        (machine(16), moe(100), {}, r"needs [\d.]+ GiB of RAM.* given 64 GiB of RAM in the"),
        (machine().replace(ram_held_bytes=40 * GIB), moe(100), {}, "GiB more free RAM"),
        (machine(None), moe(100), {"offload": "none"}, "with offload auto, given 48 GiB of RAM"),
        (cpu_hardware(16 * GIB), DENSE, {}, "It would run given 48 GiB of RAM"),
        (machine(), DENSE.replace(pinned_quant="Q8_0"), {}, "pins Q8_0. Leave that out"),
        (machine(512), moe(500), {}, "on the GPU even with all its experts in RAM"),
        (machine(), moe(100), {"offload": "none"}, "nearest .* experts in RAM"),
        (machine(), moe(100), {"server": {"ollama_version": "0.24.0"}}, "given Ollama 0.30"),
        (machine(), DENSE, {}, r"With `offload: layers` .* layers in RAM\.$"),
        (find_preset("mac-m4-32").hardware(), moe(100), {}, "the weights alone take"),
    ],
)
def test_a_refusal_names_the_budget_that_is_short(hardware, model, options, cause):
    assert re.search(cause, planned(hardware, model, **options).refusal)


def test_a_dense_model_is_split_only_when_asked():
    (model,) = planned(machine(), DENSE, offload="layers").models

    assert (model.fits, model.offload) == (True, "layers")
    assert model.offloaded_layers / 32 == pytest.approx(0.6, abs=0.1)
    assert model.tokens_per_second.high < 5


def test_a_deployed_plan_keeps_its_split_and_does_not_slide_into_one():
    busy = machine().replace(gpus=(machine().gpus[0].replace(held_bytes=6 * GIB),))
    split, whole = planned(machine(), moe(60)), planned(machine(), moe(14))

    still = planned(busy, moe(60), situation=Situation(deployed=split.choices()))
    smaller = planned(busy, moe(14), situation=Situation(deployed=whole.choices()))

    assert still.choices().models == split.choices().models
    assert smaller.models[0].offload == "none"


def with_embedder(hardware, chat, *, context=None, deployed=None, **embedder):
    models = (
        ModelRequest(name=chat.name, resident=True, context=context),
        ModelRequest(name=EMBEDDER.name, resident=True, **embedder),
    )
    situation = Situation(deployed=deployed)
    return plan(PlanRequest(models=models), [chat, EMBEDDER], hardware, situation)


CODER = moe(30, block_count=24)


def test_an_embedder_goes_to_the_cpu_before_it_costs_context():
    alone = planned(machine(None), CODER).models[0]
    chat, embedder = (result := with_embedder(machine(None), CODER)).models

    assert chat.context == alone.context >= 65536
    assert (embedder.device, embedder.parameters["num_gpu"]) == ("cpu", 0)
    assert 250 * MIB < embedder.required_bytes < embedder.usable_bytes
    assert result.max_loaded >= 2
    assert with_embedder(machine(None), CODER, device="gpu").models[0].context < chat.context


def test_an_embedder_stays_on_the_gpu_where_that_costs_nothing():
    roomy = find_preset("h100").hardware()
    assert with_embedder(roomy, description_of()).models[1].device == "gpu"


def test_an_embedder_stays_where_it_was_deployed():
    for hardware, device in ((machine(None), "gpu"), (find_preset("h100").hardware(), "cpu")):
        deployed = with_embedder(hardware, CODER, device=device).choices()
        assert with_embedder(hardware, CODER, deployed=deployed).choices() == deployed


def test_a_model_that_offloads_has_the_gpu_to_itself():
    chat, embedder = with_embedder(machine(), moe(60)).models

    assert (chat.offload, embedder.device, embedder.offload) == ("experts", "cpu", "none")
    assert "shares the GPU cannot" in with_embedder(machine(), moe(60), device="gpu").refusal


def test_a_refusal_blames_the_embedder_only_if_it_is_the_cause_and_keeps_the_other_pins():
    pinned = with_embedder(machine(None), CODER, context=65536, device="gpu")
    too_large = with_embedder(machine(None), DENSE)

    assert "Ollama would unload" in pinned.refusal
    assert re.search(
        r"fits is embedder:f16 \([^;]*on the CPU\), with device auto\.$", pinned.refusal
    )
    assert "embedder" not in too_large.refusal


def test_an_embedder_that_reads_in_pieces_takes_a_smaller_batch_to_fit():
    causal = description_of(quants=("Q4_K_M",), keys=keys_of("qwen3", pooling_type=3))
    small, large = (find_preset("h100").hardware(memory_bytes=gib * GIB) for gib in (7, 80))
    assert [planned(card, causal).models[0].batch for card in (small, large)] == [512, 2048]


def test_one_file_cannot_be_served_from_both_devices():
    models = tuple(ModelRequest(name="model", serve_as=d, device=d) for d in ("cpu", "auto"))
    result = plan(PlanRequest(models=models), [description_of()] * 2, machine())
    assert result.refusal.endswith("Give both the same device, or different quants.")

    models = (models[0].replace(quant=("Q4_K_M",)), models[1].replace(quant=("Q8_0",)))
    assert plan(PlanRequest(models=models), [description_of()] * 2, machine()).fits


def test_a_device_that_the_machine_lacks_is_refused():
    assert "its device is gpu" in planned(cpu_hardware(64 * GIB), device="gpu").refusal
    assert "num_gpu" not in planned(cpu_hardware(64 * GIB), device="cpu").models[0].parameters


def test_lookup_tables_are_charged_to_ram():
    model = description_of(quants=("Q4_K_M",), billions=13)
    (variant,) = model.variants
    tables = variant.replace(weights=variant.weights.replace(input_bytes=4 * GIB))
    card = find_preset("rtx-4090").hardware(memory_bytes=7 * GIB)

    result = planned(card, model.replace(variants=(tables,)))

    assert not planned(card, model).fits
    assert result.fits
    assert result.models[0].total_bytes > card.usable_bytes
    assert result.models[0].ram_bytes > 4 * GIB
