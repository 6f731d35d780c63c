import socket

import pytest

from ollama_deploy.models.catalogue import listed_names

NAMES = sorted(name.removesuffix(":latest") for name in listed_names())
CARD = "models --hardware rtx-4090"


@pytest.fixture
def found(command):
    """By name, the models that a command line lists."""
    return lambda line: {model["name"]: model for model in command(f"{line} --json").json["models"]}


def test_with_no_machine_it_is_the_catalogue(command, found):
    models = found("models")
    assert sorted(models) == NAMES
    gemma = models["gemma3:27b"]
    assert (gemma["quant"], gemma["context"]) == ("Q4_K_M", 131072)
    assert gemma["size_bytes"] == pytest.approx(17e9, rel=0.05)
    row = next(line for line in command("models").out.splitlines() if "gemma3:27b" in line)
    assert row.split()[:3] == ["gemma3:27b", "27B", "Q4_K_M"]
    assert row.split()[-2:] == ["128K", "vision"]


@pytest.mark.parametrize(
    "options",
    ["--hardware rtx-4090 --min-context 64K", "--hardware t4 --ram 64GB --priority quality"],
)
def test_it_lists_exactly_what_plan_would_fit(command, found, options):
    models = found(f"models {options}")
    assert 0 < len(models) < len(NAMES)
    for name in NAMES:
        plan = command(f"plan {name} {options} --offline --json").json
        expected = plan["models"][0] | {"notes": plan["notes"]} if plan["fits"] else None
        assert models.get(name) == expected


def test_the_largest_comes_first(found):
    sizes = {name: model["parameters"] for name, model in found("models").items()}
    listed = [sizes[name] for name in found(CARD)]
    assert listed == sorted(listed, reverse=True)


def test_it_asks_no_registry(command, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a name was resolved"))
    assert command(CARD).out == command(f"{CARD} --offline").out


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("--tools", {"tools"}),
        ("--embedding", {"embedding"}),
        ("--vision --thinking", {"vision", "thinking"}),
        ("--capability Tools,vision", {"tools", "vision"}),
        (
            "--capability tool --capabilities reasoning --vision",
            {"tools", "thinking", "vision"},
        ),
    ],
)
def test_capabilities_filter(found, options, wanted):
    able = [name for name, m in found("models").items() if wanted <= set(m["capabilities"])]
    assert able
    assert list(found(f"models {options}")) == able


def test_they_filter_plans_too(found):
    able = [name for name, model in found(CARD).items() if "vision" in model["capabilities"]]
    assert "gemma3:27b" in able
    assert list(found(f"{CARD} --vision")) == able


@pytest.mark.parametrize("start", ["models", CARD])
def test_context_and_quant_filter(found, start):
    models = found(f"{start} --min-context 64K --quant q8_0")
    assert "llama3.1:8b" in models
    assert "qwen3:8b" not in models  # it was trained for 40K
    assert all(model["context"] >= 65536 and model["quant"] == "Q8_0" for model in models.values())


def test_a_minimum_speed_lowers_the_quant_and_then_filters(command, found):
    line = "models --hardware strix-halo-128 --min-speed"
    unlimited, fast = found(f"{line} 0"), found(f"{line} 30")
    assert min(model["tokens_per_second"]["expected"] for model in fast.values()) >= 30
    assert (unlimited["llama3.1:8b"]["quant"], "llama3.3:70b" in unlimited) == ("Q8_0", True)
    assert fast["llama3.1:8b"]["quant"] != "Q8_0"
    assert "llama3.3:70b" not in fast
    assert f"{len(unlimited) - len(fast)} of them" in " ".join(command(f"{line} 30").out.split())


def test_experts_in_ram_and_drafting_are_marked(command, found):
    assert "gpt-oss:120b" not in found(CARD)
    assert "--ram" in command(CARD).out
    assert "gpt-oss:120b" not in found(f"{CARD} --ram 64GB --offload none")

    out = command(f"{CARD} --ram 64GB").out
    rows = {line.split()[0]: line.split() for line in out.splitlines()}
    assert rows["gpt-oss:120b"][4].startswith("e")
    assert rows["gpt-oss:120b"][5:] == ["tools", "thinking"]
    assert "e keeps experts in RAM" in out

    drafting = found("models --hardware l40s --draft 3")
    assert {model["draft_tokens"] for model in drafting.values()} == {3}
    assert "d drafts" in command("models --hardware l40s").out
    assert "d drafts" not in command("models --hardware l40s --draft off").out


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("models --embedding --tools --vision", "Drop a filter"),
        ("models --memory 1GiB", "fits 0 of"),
    ],
)
def test_an_empty_list_fails_and_says_why(command, line, reason):
    text, fields = command(line), command(f"{line} --json")
    assert (text.status, fields.status, fields.json["models"]) == (1, 1, [])
    assert reason in text.out


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--capability visoin", "Did you mean 'vision'?"),
        ("--min-speed 20", "Add --hardware"),
        ("--offload layers", "Add --hardware"),
        ("--ram 64GB", "Add --hardware"),
        ("--bandwidth 900", "Add --hardware"),
        ("--memory 12GiB --min-speed 20", "Add --bandwidth"),
        ("--hardware rtx-4009", "Did you mean 'rtx-4090'?"),
        ("--hardware t4 --min-speed fast", "--min-speed"),
        ("--quant q4km", "Did you mean 'Q4_K_M'?"),
    ],
)
def test_bad_input(command, arguments, advice):
    result = command(f"models {arguments}")
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
