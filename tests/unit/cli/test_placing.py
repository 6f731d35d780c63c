"""The flags for experts in RAM, drafting and devices, and what the reports say of them."""

import re
import sys
from importlib.metadata import version

import pytest

from ollama_deploy.report.deployment import summary_lines
from ollama_deploy.report.phrases import rate_range
from ollama_deploy.sizing.speed import Rate
from ollama_deploy.units import GIB, format_bytes
from tests.unit.deploy.builders import deployment
from tests.unit.models.test_heads import library
from tests.unit.strix_halo.machines import tuned

__all__ = ["library"]

CARD = "--hardware rtx-4090 --offline"
EXPERTS = f"gpt-oss:120b {CARD} --ram 64GB"
LAYERS = f"llama3.3:70b {CARD} --ram 64GB --offload layers"


@pytest.fixture
def fields(command):
    """Those of an estimate, or of the first model of a plan or a comparison."""

    def fields(line):
        whole = command(f"{line} --json").json
        return (whole.get("models") or whole.get("presets") or [whole])[0]

    return fields


@pytest.fixture(params=["pipe", "terminal"])
def text(request, command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: request.param == "terminal")
    monkeypatch.setenv("COLUMNS", "200")
    return lambda line: command(line).out


@pytest.mark.parametrize("name", ["plan", "estimate"])
@pytest.mark.parametrize(("options", "kind"), [(EXPERTS, "experts"), (LAYERS, "layers")])
def test_weights_in_ram_are_told_first(fields, text, name, options, kind):
    model, out = fields(f"{name} {options}"), text(f"{name} {options}")
    second = out.splitlines()[1]
    assert (model["fits"], model["offload"]) == (True, kind)
    assert f"keeps {kind} in RAM: it needs {format_bytes(model['ram_bytes'])} of RAM" in second
    assert f"{rate_range(Rate(**model['tokens_per_second']))} tokens/s" in second
    assert f"up to {model['offloaded_layers']} layers" in out


@pytest.mark.parametrize("options", ["gpt-oss:120b", "llama3.3:70b --offload layers"])
def test_an_estimate_says_how_much_ram_would_do(fields, options):
    line = f"estimate {options} {CARD}"
    gib = int(re.search(r"--ram (\d+)GiB", fields(line)["notes"][-1])[1])
    assert [fields(f"{line} --ram {size}GiB")["fits"] for size in (gib, gib // 2)] == [True, False]


def test_the_bar_shows_only_what_is_on_the_card(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    bar = next(line for line in command(f"plan {EXPERTS}").out.splitlines() if "███" in line)
    assert sum(map(bar.count, "█▓▞▒▚░·")) == 60


@pytest.mark.parametrize("name", ["plan", "compare --gpus 1"])
@pytest.mark.parametrize(
    "options",
    [
        f"gpt-oss:120b {CARD}",
        f"{EXPERTS} --offload none",
        f"{EXPERTS} --ram 16GB",
        f"llama3.3:70b {CARD} --ram 64GB",
        "qwen3.6:27b --hardware t4 --draft 2 --offline",
    ],
)
def test_what_does_not_fit_has_no_speed(fields, text, name, options):
    model, out = fields(f"{name} {options}"), text(f"{name} {options}")
    assert (model["fits"], model["tokens_per_second"], model["draft_gain"]) == (False, None, None)
    assert "tokens/s" not in out
    assert all(line.endswith("no fit") for line in out.splitlines() if "no fit" in line)


@pytest.mark.parametrize("options", ["--params 70B", "llama3.3:70b", "llama3.3:70b --engine vllm"])
def test_an_estimate_says_that_its_speed_would_take_more_memory(text, options):
    assert "with enough memory, it generates" in text(f"estimate {options} {CARD}")


@pytest.mark.parametrize("name", ["plan", "estimate"])
def test_drafting_shows_its_tokens_and_its_gain(fields, text, name):
    line = f"{name} qwen3.6:27b --quant Q4_K_M --hardware l40s --offline --draft"
    drafting, plain = fields(f"{line} 4"), fields(f"{line} off")
    gain = drafting["draft_gain"]
    assert (drafting["draft_tokens"], drafting["draft_bytes"] > 0) == (4, True)
    assert (plain["draft_tokens"], plain["draft_bytes"], plain["draft_gain"]) == (0, 0, None)
    assert drafting["tokens_per_second"]["expected"] > plain["tokens_per_second"]["high"]
    assert "drafts 4 tokens at a time" in text(f"{line} 4")
    assert f"{gain['low']:g} to {gain['high']:g} times" in text(f"{line} 4")
    assert "drafts" not in text(f"{line} off")


def test_an_estimate_drafts_as_a_plan_would_only_if_asked(fields):
    line = "qwen3.6:27b --hardware l40s --offline"
    planned = fields(f"plan {line}")["draft_tokens"]
    assert fields(f"estimate {line} --draft auto")["draft_tokens"] == planned > 0
    assert fields(f"estimate {line}")["draft_tokens"] == 0
    assert fields(f"estimate qwen3:8b {CARD} --draft auto")["draft_tokens"] == 0


def test_an_estimate_finds_the_tag_that_has_the_head(library, fields):
    line = f"estimate m:27b --registry {library.url}"
    assert fields(f"{line} --draft 2")["tag"].endswith("m:27b-mtp-q4_K_M")
    assert fields(f"{line} --draft auto --quant q8_0")["tag"].endswith("m:27b-mtp-q8_0")
    assert fields(f"{line} --draft off")["tag"].endswith("m:27b")


def test_a_plan_shows_capabilities(text):
    assert "capabilities: tools, thinking" in text(f"plan qwen3:8b {CARD}")


def test_an_embedder_on_the_cpu_is_told_first(text):
    out = text(f"plan qwen3-coder:30b nomic-embed-text --resident {CARD}")
    assert out.splitlines()[1].startswith("nomic-embed-text runs on the CPU")
    assert "runs on the CPU" not in text("plan nomic-embed-text --hardware cpu --offline")


@pytest.mark.parametrize("name", ["plan", "estimate", "compare"])
def test_the_cpu_beside_a_card_has_the_ram_and_its_speed(fields, name):
    model = fields(f"{name} qwen3:8b {CARD} --device cpu --ram 64GB --ram-bandwidth 90")
    assert model["usable_bytes"] > 55 * GIB
    assert model["tokens_per_second"]["high"] < 30


@pytest.mark.parametrize("name", ["plan", "compare"])
def test_the_minimum_speed_chooses_the_quant(fields, name):
    line = f"{name} gemma3:27b --hardware strix-halo-128 --offline"
    assert (fields(line)["quant"], fields(f"{line} --min-speed 0")["quant"]) == ("Q4_K_M", "Q8_0")


def test_the_playbooks_summary_tells_them_too():
    made = deployment(tuned())
    (model,) = made.plan.models
    rate, gain = Rate(low=20, expected=25, high=30), Rate(low=1.1, expected=1.3, high=1.4)
    model = model.replace(offload="experts", ram_bytes=40 * GIB, tokens_per_second=rate)
    model = model.replace(draft_tokens=2, draft_gain=gain, capabilities=("completion", "tools"))
    made = made.replace(plan=made.plan.replace(models=(model,)))
    lines = summary_lines(made, None, {"name": "gpu"})
    assert "keeps experts in RAM: it needs 40.0 GiB of RAM, and generates 20 to 30" in lines[1]
    assert "  drafts 2 tokens at a time, which makes it 1.1 to 1.4 times as fast" in lines
    assert "  capabilities: tools" in lines


def test_version_is_ours_before_a_command_and_ollamas_after_one(command):
    assert command("--version") == (0, f"ollama-deploy {version('ollama-deploy')}\n", "")
    for name in ("plan qwen3:8b", "estimate qwen3:8b", "compare qwen3:8b", "models"):
        line = f"{name} {CARD} --json"
        older = command(f"{line} --version 0.24.0")
        assert older == command(f"{line} --ollama-version 0.24.0") != command(line)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"plan qwen3:8b {CARD} --offload layer", "Did you mean 'layers'?"),
        (f"plan qwen3:8b {CARD} --device npu", "--device: 'npu' is not a device"),
        (f"plan qwen3:8b {CARD} --draft 99", "--draft: '99' is not a draft setting"),
        (f"plan qwen3:8b {CARD} --min-speed -3", "--min-speed"),
        (f"estimate qwen3:8b {CARD} --draft 2", "cannot draft"),
        (f"estimate qwen3:8b {CARD} --device cpu", "Add --ram"),
        (f"estimate qwen3:8b {CARD} --engine vllm --device cpu", "not vLLM"),
        (f"estimate qwen3:8b {CARD} --engine vllm --offload layers", "not vLLM"),
        (f"estimate --params 8B {CARD} --draft 2", "Name a MODEL"),
        ("estimate --params 8B --hardware cpu --device gpu", "a machine with a GPU"),
        ("estimate olmoe --engine colibri --draft 2", "does not apply"),
        ("compare qwen3:8b --hardware mac-m4-32 --ram 64GB", "none of these presets is a card"),
    ],
)
def test_bad_input(command, line, advice):
    result = command(line)
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
