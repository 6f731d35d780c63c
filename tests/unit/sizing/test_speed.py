"""speed.jsonl and offload.jsonl hold public measurements, extracted by a language model."""

import runpy
import tomllib
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.description import Tensor, weights_from_tensors
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.report.deployment import _speeds
from ollama_deploy.sizing.hardware import Bus, Gpu
from ollama_deploy.sizing.machines import cpu_hardware, nvidia_hardware, strix_halo_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import find_preset
from ollama_deploy.sizing.request import PlanRequest
from ollama_deploy.sizing.speed import (
    InRam,
    Reads,
    draft_tokens_for,
    drafted,
    speed_on,
    speed_over,
    weight_reads,
)
from ollama_deploy.tables import table
from ollama_deploy.units import GIB
from ollama_deploy.verify.evidence import ModelEvidence, Reply
from tests.unit.sizing.builders import keys_of, variant_of


@pytest.fixture(scope="module")
def script():
    path = Path(__file__).parents[3] / "scripts" / "calibrate-speed"
    return SimpleNamespace(**runpy.run_path(str(path)))


def planned(name, hardware, **server):
    request = PlanRequest(models=(ModelRequest(name=name),), **server)
    return plan(request, [describe_model(name, offline=True)], hardware).models[0]


def reads_of(name):
    return weight_reads(describe_model(name, offline=True).variants[0])


def rate_on(preset, reads, in_ram=(), **options):
    hardware = find_preset(preset).hardware(**options)
    return speed_on(reads, hardware, [1], in_ram=InRam(*in_ram)).tokens_per_second


def host(*names):
    return nvidia_hardware([Gpu(name=name, total_bytes=44 * GIB) for name in names], 64 * GIB)


def test_the_table_is_what_the_script_fits(script):
    assert tomllib.loads(script.as_toml(script.read_rows(), script.read_split_rows())) == table(
        "speed"
    )


def test_accuracy_on_models_that_the_calibration_has_not_seen(script):
    error, coverage = script.score(script.held_out(script.read_rows(), "model"))
    assert error <= 0.10
    assert 0.75 <= coverage <= 0.85


def test_accuracy_with_weights_in_ram_on_machines_that_it_has_not_seen(script):
    cards = script.calibrate(script.read_rows())
    error, coverage = script.score(script.held_out_machines(script.read_split_rows(), cards))
    assert error <= 0.16
    assert coverage >= 0.8


@pytest.mark.parametrize(
    ("preset", "name", "measured"),
    [
        # Neither of the 4090's figures is among those that were fitted.
        ("rtx-4090", "qwen3:30b", 185),
        ("rtx-4090", "qwen3-coder:30b", 190.7),
        ("rtx-3090", "qwen3:30b", 141.9),
        ("rx-7900-xt", "qwen3:30b", 151.8),
        ("strix-halo-128", "qwen3.6:27b-q8_0", 7),
        ("strix-halo-128", "qwen3.6:27b", 12),
    ],
)
def test_the_catalogues_models_run_as_their_owners_report(preset, name, measured):
    rate = rate_on(preset, reads_of(name))
    assert rate.expected == pytest.approx(measured, rel=0.15)
    assert rate.low < measured < rate.high


def test_many_small_experts_are_slower_than_a_few_large_ones():
    few, many = (rate_on("rtx-4090", Reads(2e9, sparse=True, chosen_experts=n)) for n in (96, 384))
    assert many.expected < 0.75 * few.expected


@pytest.mark.parametrize(
    ("name", "layers", "measured"), [("gpt-oss:120b", 36, 23.3), ("qwen3.6:35b", 40, 35.2)]
)
def test_a_laptop_with_every_expert_in_ram(name, layers, measured):
    rate = rate_on("rtx-4070-laptop", reads_of(name), (1, layers), ram_gb_s=89.6)
    assert rate.expected == pytest.approx(measured, rel=0.2)
    assert rate.low < measured < rate.high


@pytest.mark.parametrize(
    "split", [lambda n: (n / 48, n), lambda n: (0, 0, n / 48), lambda n: (1, 48 - n, n / 48)]
)
def test_each_layer_in_ram_costs_speed(split):
    reads = reads_of("qwen3:30b")._replace(cache_bytes=2e9)
    rates = [rate_on("rtx-4090", reads, split(n)).expected for n in range(49)]
    assert all(fewer > more for fewer, more in pairwise(rates))


def test_a_layer_in_ram_takes_its_cache_and_its_experts_once():
    reads = Reads(1000, cache_bytes=200, sparse=True, experts_bytes=600)
    assert InRam(0.5, 2).split(reads) == (Reads(700, 200, True, 300), 300)
    assert InRam(0.25, 0, 0.5).split(reads) == (Reads(500, 100, True, 300), 600)


def test_unknown_ram_widens_the_range_and_says_so():
    reads, card = reads_of("gpt-oss:120b"), find_preset("rtx-4090")
    unknown, slow, fast, server = (
        speed_on(reads, card.hardware(ram_gb_s=gb_s), [1], in_ram=InRam(0.75, 27))
        for gb_s in (None, 51.2, 96, 400)
    )
    assert unknown.tokens_per_second.low == slow.tokens_per_second.low
    assert unknown.tokens_per_second.high == fast.tokens_per_second.high
    assert "the RAM's speed is unknown" in unknown.speed_caveat
    assert (unknown.speed_calibrated, slow.speed_calibrated) == (False, True)
    assert server.speed_caveat == "uncalibrated: no measurements of RAM of 400 GB/s"


@pytest.mark.parametrize(
    ("preset", "name", "gain", "tokens"),
    [
        ("rtx-4090", "qwen3.6:27b", 1.8, 2),
        ("rx-7900-xtx", "qwen3.6:27b", 1.8, 2),
        ("rtx-5090", "qwen3.6:35b", 1.3, 3),
        ("strix-halo-128", "qwen3.6:27b", 2.1, 3),
        ("strix-halo-128", "qwen3.6:35b", 1.3, 3),
        ("mac-m3-ultra-96", "qwen3.6:27b", 1, 3),
    ],
)
def test_drafting_multiplies_the_speed_and_widens_its_range(preset, name, gain, tokens):
    reads, hardware = reads_of(name), find_preset(preset).hardware()
    plain = speed_on(reads, hardware, [1])
    speed = drafted(plain, reads, hardware)
    before, after = plain.tokens_per_second, speed.tokens_per_second
    assert round(speed.draft_gain.expected, 1) == gain
    assert after.expected == pytest.approx(before.expected * speed.draft_gain.expected)
    assert after.high / after.low > before.high / before.low
    assert draft_tokens_for(hardware) == tokens


def test_the_gain_of_a_small_model_is_uncalibrated():
    card = find_preset("rtx-4090").hardware()
    speeds = [drafted(speed_on(Reads(size), card, [1]), Reads(size), card) for size in (5e9, 2e10)]
    assert [speed.speed_calibrated for speed in speeds] == [False, True]


def test_the_gain_is_known_where_the_speed_is_not():
    reads = Reads(2e10)
    speed = drafted(speed_on(reads, host("NVIDIA L40S-24C"), [1]), reads)
    assert speed.tokens_per_second is None
    assert (speed.draft_gain.low, speed.draft_gain.high) == (1.25, 2.45)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("hbm", [False, True])
def test_speed_rises_with_bandwidth_and_stays_under_the_ceiling(sparse, hbm):
    for size in (1e8, 5e9, 4e11):
        buses = [Bus(gb_s=gb_s, hbm=hbm) for gb_s in range(50, 9000, 150)]
        rates = [speed_over(Reads(size, sparse=sparse), bus).tokens_per_second for bus in buses]
        assert [rate.expected for rate in rates] == sorted(rate.expected for rate in rates)
        for rate, bus in zip(rates, buses, strict=True):
            assert 0 < rate.low < rate.expected < rate.high < bus.gb_s * 1e9 / size


def test_nothing_is_faster_than_the_data():
    small, tiny = (speed_over(Reads(size), Bus(gb_s=1008)) for size in (1e8, 1e6))
    assert small == tiny
    assert not tiny.speed_calibrated


@pytest.mark.parametrize(
    ("name", "billions"), [("gpt-oss:20b", 3.6), ("gpt-oss:120b", 5.1), ("qwen3:235b", 22)]
)
def test_active_parameters_agree_with_the_models_cards(name, billions):
    variant = describe_model(name, offline=True).variants[0]
    share = weight_reads(variant).weights_bytes / variant.weights.total_bytes
    assert share * variant.weights.parameters == pytest.approx(billions * 1e9, rel=0.03)


def test_a_tensor_table_gives_the_experts_exactly():
    keys = keys_of(expert_count=8, expert_used_count=2)
    sizes = {"token_embd": 100, "blk.0.attn_q": 100, "blk.0.ffn_up_exps": 800}
    weights = weights_from_tensors([Tensor(f"{n}.weight", s, s) for n, s in sizes.items()], keys)
    assert weight_reads(variant_of(keys, weights=weights)) == (pytest.approx(400), 0, True, 200, 2)


def test_depth_slows_full_layers_more_than_windowed_ones():
    def added_ms(name):
        models = (planned(name, find_preset("h100").hardware(), depth=n) for n in (0, 32768))
        shallow, deep = (1000 / model.tokens_per_second.expected for model in models)
        return deep - shallow

    assert added_ms("gemma3:27b") / added_ms("llama3.1:8b") == pytest.approx(2976 / 4096)


def test_more_cards_add_no_speed():
    reads = Reads(2e10)
    one, two = (speed_on(reads, host(*["NVIDIA L40S"] * n), [1] * n) for n in (1, 2))
    assert one.tokens_per_second == two.tokens_per_second
    assert (one.speed_calibrated, two.speed_calibrated) == (True, False)


@pytest.mark.parametrize("preset", ["mac-m4-max-128", "cpu", "strix-halo-windows", "b200"])
def test_an_unmeasured_platform_is_marked(preset):
    assert "uncalibrated" in planned("qwen3:8b", find_preset(preset).hardware()).speed_caveat


@pytest.mark.parametrize(
    ("hardware", "is_predicted"),
    [
        (host("NVIDIA L40S"), True),
        (strix_halo_hardware(125 * GIB, "vulkan", 112 * GIB, 0), True),
        (host("NVIDIA L40S", "NVIDIA L40S-24C"), False),
        (cpu_hardware(64 * GIB), False),
    ],
)
def test_verification_puts_the_prediction_beside_the_measured_rate(hardware, is_predicted):
    reply = Reply(text="", eval_count=50, eval_duration=10**9)
    found = ModelEvidence(serve_as="qwen3:8b-fit", replies=[reply])
    (line,) = _speeds(planned("qwen3:8b", hardware), found)
    assert line.startswith("generation 50.0 tokens/s over 50 tokens")
    assert ("(predicted " in line) == is_predicted


@pytest.mark.parametrize(
    ("name", "mib", "gb_s"),
    [("3060", 7800, 240), ("3060", 11906, 360), ("3080", 9870, 760), ("3080", 11900, 912)],
)
def test_cards_of_one_name_are_told_apart_by_their_memory(name, mib, gb_s):
    card = Gpu(name=f"NVIDIA GeForce RTX {name}", total_bytes=mib * 2**20)
    assert nvidia_hardware([card], 64 * GIB).buses[0].gb_s == gb_s
