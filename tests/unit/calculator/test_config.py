import json
import random

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.parameters import count_parameters
from ollama_deploy.units import MIB
from tests.oracle.models import MODELS
from tests.unit.calculator.configs import CONFIGS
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
    found = Blueprint(config(name))
    count = count_parameters(found.metadata, found.vocab_size, tied=found.tied)
    assert count == pytest.approx(billions * 1e9, rel=0.002)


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
    for name in [*CONFIGS] * 20:
        fields = CONFIGS[name].get("text_config", CONFIGS[name])
        path = config(name, text_config=fields | {choose.choice([*fields]): choose.choice(odd)})
        try:
            found = Blueprint(path)
            count_parameters(found.metadata, found.vocab_size, tied=found.tied)
            outcomes.add(min(kept_bytes(found.metadata)) >= 0)
        except BadInputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
