import sys

import pytest

from ollama_deploy.units import MIB
from tests.unit.models.ggufs import write_gguf

PARTS = ("weights_bytes", "kv_cache_bytes", "recurrent_state_bytes", "compute_bytes")


def test_the_defaults_and_the_fields(command):
    result = command("estimate gemma3:27b --context 32K --offline --json")
    fields = result.json
    assert result.status == 0
    assert (fields["parallel"], fields["kv_cache_type"], fields["batch"]) == (1, "f16", 512)
    assert fields["kv_cache_bytes"] == 3184 * MIB
    assert fields["total_bytes"] == sum(fields[part] for part in PARTS)
    assert "fits" not in fields


@pytest.mark.parametrize(("hardware", "status"), [("h100", 0), ("t4", 1)])
def test_hardware_adds_a_verdict_even_with_no_context(command, hardware, status):
    result = command(f"estimate gemma3:27b --hardware {hardware} --offline --json")
    assert (result.status, result.json["fits"]) == (status, not status)
    assert result.json["max_context"] == (0 if status else 131072)
    assert result.json["usable_bytes"] > 0


def test_only_ollama_limits_context_and_slots(command):
    line = "estimate qwen3.5:9b --context 1M --parallel 4 --offline --json"
    ollama, llama_cpp = command(line).json, command(f"{line} --engine llama.cpp").json
    assert (ollama["context"], ollama["parallel"]) == (262144, 1)
    assert "YaRN" in ollama["notes"][1]
    assert "one slot" in ollama["notes"][2]
    assert (llama_cpp["context"], llama_cpp["parallel"]) == (2**20, 4)


def test_a_file_with_no_tokenizer_or_label_is_sized(command, tmp_path):
    path = write_gguf(tmp_path / "my model.gguf", tokens=0, labelled=False)
    fields = command("estimate --context 1000 --json", path).json
    assert fields["kv_cache_bytes"] == 2 * 1024 * (256 + 256) * 2


def test_text_for_a_pipe_and_for_a_terminal(command, monkeypatch):
    line = "estimate gemma3:27b --context 32K --hardware h100 --offline"
    plain = command(line).out
    assert "3,184.00 MiB" in plain
    assert plain.isascii()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "█▓" in command(line).out.replace("\x1b[0m\x1b[32m", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "it is empty"), (b"<html>", "web page"), (b"GGUF\3\0\0\0\1", "truncated")],
)
def test_a_broken_file_is_bad_input(command, tmp_path, content, cause):
    (tmp_path / "model.gguf").write_bytes(content)
    result = command("estimate", tmp_path / "model.gguf")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--engine olama", "Did you mean 'ollama'?"),
        ("--batch 0", "--batch"),
        ("--parallel 1.5", "not a count"),
        ("--gpus 2", "Add --hardware"),
    ],
)
def test_bad_options_are_named(command, arguments, advice):
    result = command(f"estimate qwen3:8b --offline {arguments}")
    assert (result.status, result.out) == (2, "")
    assert advice in result.err


def test_a_setting_that_no_plan_would_use_on_strix_halo_is_sized_and_noted(command):
    line = "estimate qwen3:32b --hardware strix-halo --context 32K --parallel 2 --offline --json"
    vulkan, rocm = command(line).json, command(line, "--backend", "rocm").json
    assert (vulkan["batch"], rocm["parallel"]) == (512, 2)
    assert vulkan["notes"][-1].startswith("A plan would use batch 256")
    assert rocm["notes"][-1].startswith("A plan would use 1 slot")
