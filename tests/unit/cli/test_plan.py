import sys

import pytest

from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.sizing.hardware import Gpu
from ollama_deploy.sizing.machines import nvidia_hardware
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.request import MAX_MODELS, PlanRequest
from ollama_deploy.units import GIB, MIB

STRIX = "plan qwen3.5:122b-a10b --hardware strix-halo-128 --kv-cache-type q8_0 --offline"
PLAN_FIELDS = {"fits", "usable_bytes", "kv_cache_type", "environment", "rejected", "models"}
MODEL_FIELDS = {
    "name", "tag", "serve_as", "quant", "context", "parallel", "weights_bytes", "kv_cache_bytes",
    "recurrent_state_bytes", "compute_bytes", "total_bytes", "usable_bytes", "fits", "max_context",
}  # fmt: skip


def test_the_strix_halo_write_ups_plan(command):
    result = command(f"{STRIX} --json")
    (model,) = result.json["models"]
    assert result.status == 0
    assert (model["quant"], model["context"], model["parallel"]) == ("Q4_K_M", 262144, 1)
    assert model["approximate"]
    assert result.json["environment"].items() >= {
        ("OLLAMA_LLM_LIBRARY", "vulkan"),
        ("OLLAMA_IGPU_ENABLE", "1"),
        ("OLLAMA_FLASH_ATTENTION", "1"),
        ("OLLAMA_KV_CACHE_TYPE", "q8_0"),
    }


def test_a_q6_k_source_is_rejected_for_the_hang(command):
    source = "hf.co/unsloth/Qwen3.5-122B-A10B-GGUF:Q6_K"
    result = command(f"{STRIX} --json --source {source}").json
    assert result["models"][0]["quant"] == "Q4_K_M"
    reasons = {each["candidate"]: each["reason"] for each in result["rejected"]}
    assert "hang the kernel" in reasons[source]


def test_a_source_that_is_another_model_is_pointed_out(command):
    result = command("plan qwen3:8b --source qwen3:32b --hardware h100 --offline --json")
    assert any("seems to be another model" in note for note in result.json["notes"])


@pytest.mark.parametrize(("hardware", "status"), [("h100", 0), ("rtx-4090", 1)])
def test_json_has_the_same_fields_whether_or_not_it_fits(command, hardware, status):
    result = command(f"plan llama3.3:70b --hardware {hardware} --offline --json")
    assert (result.status, result.json["fits"], result.err) == (status, not status, "")
    assert result.json.keys() >= PLAN_FIELDS
    assert result.json["models"][0].keys() >= MODEL_FIELDS
    assert result.json["rejected"][0].keys() == {"candidate", "reason"}


def test_flags_take_what_people_type(command):
    result = command(
        "plan Qwen3:8B --offline --json --quant q4_k_m --context 32k --kv-cache-type Q8_0",
        *("--parallel", "2", "--hardware", "RTX 4090", "--gpus", "2", "--memory", "45 GiB"),
    ).json
    (model,) = result["models"]
    assert (model["quant"], model["context"], model["parallel"]) == ("Q4_K_M", 32768, 2)
    assert (result["kv_cache_type"], result["usable_bytes"]) == ("q8_0", 90 * GIB)


def test_a_pipe_gets_the_playbooks_text_for_the_same_hardware(command):
    request = PlanRequest(models=(ModelRequest(name="gemma3:27b"),))
    host = nvidia_hardware([Gpu(name="L40S", total_bytes=45460 * MIB)], ram_bytes=64 * GIB)
    result = plan(request, describe_models(request.models, offline=True), host)
    out = command("plan gemma3:27b --hardware l40s --offline").out
    assert out.startswith("\n".join(plan_lines(result, host)))
    assert out.isascii()


@pytest.mark.parametrize(("line", "status"), [(STRIX, 0), (f"{STRIX} --memory 64GB", 1)])
def test_a_terminal_gets_a_memory_bar(command, monkeypatch, line, status):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = command(line)
    assert result.status == status
    assert "█" * 30 in result.out


def test_a_registry_is_searched_for_quants(command, smol):
    result = command(f"plan smol --hardware cpu --json --registry {smol.url}")
    assert result.json["models"][0]["tag"] == f"{smol.host}/library/smol:135m-instruct-q8_0"


@pytest.mark.parametrize("status", [401, 412, 429, 503])
def test_a_failing_registry_is_a_failed_operation(command, registry, status):
    registry.fail("/", status)
    result = command(f"plan smol --hardware cpu --registry {registry.url}")
    assert (result.status, result.out) == (1, "")
    assert f"HTTP {status}" in result.err


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("qwn3:8b --hardware h100", "Did you mean 'qwen3:8b'?"),
        ("qwen3:8b --hardware rtx-4009", "Did you mean 'rtx-4090'?"),
        ("qwen3:8b --hardware h100 --quant q4km", "Did you mean 'Q4_K_M'?"),
        ("qwen3:8b --hardware h100 --kv-cache-type q8", "Did you mean 'q8_0'?"),
        ("qwen3:8b --hardware h100 --priority qualty", "Did you mean 'quality'?"),
        ("qwen3:8b --memory 24", "Did you mean '24GiB'?"),
        ("qwen3:8b", "Add --hardware"),
        ("qwen3:8b --hardware h100 --context 0", "--context: '0' is not a number of tokens"),
        ("qwen3:8b --hardware h100 --parallel -1", "--parallel: '-1' is not a count"),
        ("qwen3:8b --hardware h100 --ollama-version new", "not an Ollama version"),
        ("qwen3:8b --hardware dgx-spark --gpus 2", "whole machine"),
        ("qwen3:8b qwen3:32b --hardware h100 --source x:q8_0", "adds quants to one model"),
        ("gpt-oss:120b-cloud --hardware h100", "cloud model"),
        ("./absent.gguf --hardware h100", "There is no file"),
    ],
)
def test_bad_input_is_explained_on_standard_error(command, arguments, advice):
    result = command(f"plan --offline --json {arguments}")
    assert (result.status, result.out) == (2, "")
    assert advice in result.err


def test_a_rejected_tag_names_its_quant(command):
    result = command("plan llama3.3:70b --hardware rtx-4090 --gpus 2 --offline --json").json
    lost = {rejection["candidate"] for rejection in result["rejected"]}
    assert {"llama3.3:70b (Q4_K_M)", "llama3.3:70b-instruct-q8_0"} <= lost


def test_too_many_models_are_refused_before_any_is_looked_up(command, registry):
    names = [f"model{number}" for number in range(MAX_MODELS + 1)]
    result = command(f"plan --hardware h100 --registry {registry.url}", *names)
    assert (result.status, registry.requests) == (2, [])
    assert f"at most {MAX_MODELS}" in result.err


@pytest.mark.parametrize("line", ["compare qwen3:8b --resident", "cost qwen3:8b --overhead 1GiB"])
def test_a_command_refuses_the_options_that_it_omits_from_a_group(command, line):
    result = command(f"{line} --offline")
    assert result.status == 2
    assert "No such option" in result.err
