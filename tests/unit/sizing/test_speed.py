"""speed.jsonl holds public measurements, extracted by a language model. Each links its source."""

import runpy
import tomllib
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
from ollama_deploy.sizing.speed import Reads, speed_on, speed_over, weight_reads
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


def host(*names):
    return nvidia_hardware([Gpu(name=name, total_bytes=44 * GIB) for name in names], 64 * GIB)


def test_the_table_is_what_the_script_fits(script):
    assert tomllib.loads(script.as_toml(script.read_rows())) == table("speed")


def test_accuracy_on_models_that_the_calibration_has_not_seen(script):
    error, coverage = script.score(script.held_out(script.read_rows(), "model"))
    assert error <= 0.10
    assert 0.75 <= coverage <= 0.85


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
    assert weight_reads(variant_of(keys, weights=weights)) == (pytest.approx(400), 0, True, 200)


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
