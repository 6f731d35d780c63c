import json
import random

import pytest

from ollama_deploy.calculator.checkpoint import SavedModel
from ollama_deploy.calculator.engines import engine_rules
from ollama_deploy.calculator.subject import Stated, config_description
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.units import MIB
from tests.oracle.models import MODELS
from tests.unit.calculator.configs import CONFIGS, RELEASES
from tests.unit.sizing.builders import estimate, variant_of


def kept_bytes(metadata):
    result = estimate(variant_of(metadata), Setting(40000, 2), Engine("llama.cpp"))
    return result.kv_cache_bytes, result.recurrent_state_bytes


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_and_a_gguf_of_one_model_give_the_same_cache(config, name):
    architecture, keys, _ = MODELS[name]
    gguf = {"general.architecture": architecture} | {
        f"{architecture}.{key}": tuple(value) if isinstance(value, list) else value
        for key, value in keys.items()
    }
    assert kept_bytes(Blueprint(config(name)).metadata) == kept_bytes(gguf)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("llama-3.1-8b", 8.03),
        ("gemma-3-27b", 27.01),
        ("qwen3-30b-a3b", 30.53),
        ("gpt-oss-20b", 20.91),
        ("llama-4-scout-17b", 107.77),
        ("glm-4.7-flash-30b", 29.94),
        ("qwen3.5-122b-a10b", 122.11),
    ],
)
def test_the_count_of_parameters_is_what_llama_cpp_logs(config, name, billions):
    found = SavedModel(Blueprint(config(name)))
    assert found.parameters - found.tower_parameters == pytest.approx(billions * 1e9, rel=0.002)


@pytest.mark.parametrize(
    ("name", "text", "towers"),
    [
        ("gemma-4-31b", 30_697_345_280, 576e6),
        ("gemma-4-26b-a4b", 25_233_141_760, 573e6),
        ("gemma-4-with-layer-inputs", 5_775_525_888, 0),
        ("nemotron-3-nano", 31_577_937_344, 0),
        ("nemotron-3-super", 120_668_687_360, 0),
        ("step-3.7-flash", 195_844_496_640, 0),
        ("step-in-its-own-words", 195_844_496_640 + 33 * 32 * 4096 * (2 * 128 + 1), 0),
        ("glm-5", 743_911_199_232, 0),
        ("glm-5.2", 743_377_000_704, 0),
        ("deepseek-v4-flash", 284_332_230_231, 0),
        ("mimo-v2-flash", 308_778_768_832, 0),
        ("granite-with-experts", 38_021_416_960, 0),
    ],
)
def test_the_count_is_that_of_the_model_that_transformers_builds(config, name, text, towers):
    found = SavedModel(Blueprint(config(name)))
    assert found.parameters - found.tower_parameters == pytest.approx(text, rel=0.0002)
    assert towers <= found.tower_parameters <= towers * 1.05


@pytest.mark.parametrize("name", RELEASES)
@pytest.mark.parametrize(
    "line",
    [
        *(f"estimate --engine {e}" for e in ("ollama", "vllm", "sglang", "mlx", "exllamav3")),
        "plan --offline --hardware h200 --gpus 8",
    ],
)
def test_a_recent_model_needs_no_count_and_is_a_known_case(command, config, name, line):
    result = command(f"{line} --json", config(name))
    assert result.status == 0, result.err
    assert "worst case" not in result.out


@pytest.mark.parametrize(
    ("name", "full_elements", "windowed_elements", "window_cells"),
    [
        ("step-3.7-flash", 12 * 8 * 256, 33 * 8 * 256, 1024),
        ("step-in-its-own-words", 12 * 8 * 256, 33 * 8 * 256, 1024),
        ("mimo-v2-flash", 9 * 4 * 320, 39 * 8 * 320, 768),
        ("gemma-4-26b-a4b", 5 * 2 * 1024, 25 * 8 * 512, 1536),
        ("nemotron-3-super", 8 * 2 * 256, 0, 0),
        ("glm-5", 78 * (576 + 128), 0, 0),
        ("glm-5.2", 78 * 576 + 21 * 128, 0, 0),
        ("deepseek-v4-flash", 21 * (512 + 128) / 4 + 20 * 512 / 128, 43 * 512, 768),
    ],
)
def test_each_layer_caches_what_its_kind_does(
    command, config, name, full_elements, windowed_elements, window_cells
):
    fields = command("estimate --engine llama.cpp --context 64K --json", config(name)).json
    elements = full_elements * 65536 + windowed_elements * window_cells
    assert fields["kv_cache_bytes"] == 2 * elements


def test_experts_of_a_config_are_planned_in_ram(command, config):
    result = command("plan --hardware rtx-4090 --ram 128GB --json", config("nemotron-3-super"))
    (model,) = result.json["models"]
    assert model["fits"]
    assert model["weights_bytes"] > 70e9


def test_an_unknown_model_type_goes_by_its_class(config):
    path = config("deepseek-v4-flash", model_type="ref", architectures=["DeepseekV4ForCausalLM"])
    assert Blueprint(path).architecture == "deepseek4"


@pytest.mark.parametrize(
    ("name", "expert_layers", "routed", "bits", "is_tied"),
    [
        ("gemma-4-26b-a4b", 30, 30 * 128 * 3 * 2816 * 704, 4.89, True),
        ("nemotron-3-super", 40, 40 * 512 * 2 * 1024 * 2688, 4.89, False),
        ("step-in-its-own-words", 42, 42 * 288 * 3 * 4096 * 1280, 4.89, False),
        ("qwen3.5-122b-a10b", 48, 48 * 256 * 3 * 3072 * 1024, 4.89, False),
        ("deepseek-v4-flash", 43, 43 * 256 * 3 * 4096 * 2048, 4.25, False),
    ],
)
def test_a_plan_is_told_of_experts_and_of_no_head_that_was_not_counted(
    config, name, expert_layers, routed, bits, is_tied
):
    blueprint = Blueprint(config(name))
    variant = config_description(blueprint, Stated(), (), engine_rules("ollama")).variants[0]
    weights = variant.weights
    assert (weights.expert_layers, weights.expert_parameters) == (expert_layers, routed)
    assert 0.88 <= weights.expert_bytes / (routed * bits / 8) <= 1
    assert bool(weights.tied_output_bytes) == is_tied
    assert (weights.draft_head_bytes, variant.lists_head) == (0, False)


@pytest.mark.parametrize(
    ("options", "bits"),
    [("--quant q4_k_m", 4.89), ("--quant MLX-4bit", 4.5), ("--quant 3.2", 3.2), ("", 16)],
)
def test_weights_are_parameters_times_effective_bits(command, config, options, bits):
    fields = command(f"estimate --params 27B --context 32K --json {options}", config()).json
    assert fields["weights_bytes"] == pytest.approx(27e9 * bits / 8)


@pytest.mark.parametrize(
    ("quantization", "engine", "quant"),
    [
        ({"quant_method": "awq", "bits": 4}, "vllm", "INT4"),
        ({"quant_method": "awq", "bits": 4}, "ollama", "Q4_K_M"),
        ({"quant_method": "fp8"}, "mlx", "MLX-8bit"),
        ({"group_size": 64, "bits": 6}, "mlx", "MLX-6bit"),
        ({"quant_method": "exl3", "bits": 3.5}, "exllamav3", "EXL3-3.5"),
    ],
)
def test_a_quantized_config_keeps_its_width(command, config, quantization, engine, quant):
    path = config(quantization_config=quantization)
    assert command(f"estimate --engine {engine} --json", path).json["quant"] == quant


def test_an_unknown_architecture_needs_a_count_and_gets_whole_layers(command, config):
    path = config("llama-3.1-8b", model_type="novel", sliding_window=128)
    assert "Add --params" in command("estimate", path).err
    fields = command("estimate --params 8B --context 32K --json", path).json
    assert fields["kv_cache_bytes"] == 4096 * MIB
    assert "worst case" in fields["notes"][-1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(command, config, encoding):
    path = config()
    clean = command("estimate --json", path).json
    path.write_text(json.dumps(CONFIGS["gemma-3-27b"], indent=2), encoding, newline="\r\n")
    assert command("estimate --json", path.parent).json == clean


def test_a_config_is_planned_as_its_gguf_is(command, config):
    line = "plan --hardware h200 --offline --json"
    ours, gguf = (command(line, name).json["models"][0] for name in (config(), "gemma3:27b"))
    for field in ("fits", "quant", "context", "parallel", "kv_cache_bytes"):
        assert ours[field] == gguf[field]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"<!doctype html>", "web page"),
        (b'{"hidden_size": 1,}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", "no JSON object"),
        (b" " * (16 * MIB + 1), "too large"),
        (b'{"temperature": 0.6}', "no num_hidden_layers"),
        (b'{"num_hidden_layers": -3}', "-3 for num_hidden_layers"),
        (b'{"num_hidden_layers": NaN}', "nan for num_hidden_layers"),
        (b'{"num_hidden_layers": 1e9}', "1,000,000,000 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_config_is_bad_input(command, tmp_path, content, cause):
    (tmp_path / "config.json").write_bytes(content)
    result = command("estimate --params 8B", tmp_path / "config.json")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


def test_any_value_in_any_field_is_sized_or_refused(config):
    choose, outcomes = random.Random(0), set()
    odd = (None, 0, -1, 1, 2.5, True, "", "x", [], [0], ["x"], {}, {"a": 1}, 2**31 - 1)
    for name, whole in [*(CONFIGS | RELEASES).items()] * 20:
        fields = whole.get("text_config", whole)
        path = config(name, text_config=fields | {choose.choice([*fields]): choose.choice(odd)})
        try:
            found = Blueprint(path)
            SavedModel(found)
            outcomes.add(min(kept_bytes(found.metadata)) >= 0)
        except BadInputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
