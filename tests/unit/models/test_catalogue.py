import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models import catalogue
from ollama_deploy.models.describe import describe_model, describe_models
from ollama_deploy.models.names import parse_name
from ollama_deploy.models.quants import bits_per_weight, spelled_quant
from ollama_deploy.models.request import ModelRequest
from tests.unit.models.ggufs import weights_of
from tests.unit.models.test_heads import library  # noqa: F401

REFRESH = Path(__file__).parents[3] / "scripts" / "refresh-catalogue"
NEEDED_KEYS = ("block_count", "context_length", "embedding_length", "attention.head_count")


def test_every_listed_tag_can_be_sized():
    for entry in catalogue.entries():
        assert catalogue.CatalogueEntry.__required_keys__ <= entry.keys()
        for tag in entry["tags"]:
            (variant,) = describe_model(f"{entry['model']}:{tag}", offline=True).variants
            metadata = variant.metadata
            assert all(f"{variant.family}.{key}" in metadata for key in NEEDED_KEYS), variant.tag
            # Nothing much takes away from a file, and only wide tables and the header add much.
            weights = variant.weights
            text_bytes = weights.total_bytes - weights.projector_bytes
            parameters = weights.parameters - weights.projector_bytes // 2
            usual_bytes = parameters * bits_per_weight(variant.quant) / 8
            assert 0.85 * usual_bytes < text_bytes < 1.5 * usual_bytes + weights.input_bytes, tag
            for key, value in metadata.items():
                if key.endswith(("head_count_kv", "window_pattern")) and isinstance(value, tuple):
                    assert len(value) >= metadata[f"{variant.family}.block_count"], variant.tag


def plain_parameters(entry):
    """Of a model whose every layer is attention and a gated feed-forward block, or else None."""
    architecture = entry["metadata"]["general.architecture"]
    if not re.fullmatch(
        "gemma3|gpt-oss|granite|llama|mistral3|phi3|qwen[23](vl)?(moe)?", architecture
    ):
        return None
    keys = {key.partition(".")[2]: value for key, value in entry["metadata"].items()}
    width, heads = keys["embedding_length"], keys["attention.head_count"]
    head = keys.get("attention.key_length", width // heads)
    experts = keys.get("expert_count", 0) * keys.get("expert_feed_forward_length", 0)
    layer = 2 * head * (heads + keys["attention.head_count_kv"])
    layer += 3 * (experts or keys["feed_forward_length"])
    tables = 1 if entry["usual"]["tied"] else 2
    return width * (keys["block_count"] * layer + tables * entry["vocab_size"])


def test_every_entry_has_sources_and_keys_that_give_its_parameters():
    counted = 0
    for entry, name in zip(catalogue.entries(), catalogue.listed_names(), strict=True):
        assert entry["sources"], name
        assert {"completion", "embedding"} & set(entry["usual"]["capabilities"]), name
        # This is what shows that an output layer is tied, or is not.
        if count := plain_parameters(entry):
            dense_layers = 2 * 768 * 3072 if entry["model"] == "embeddinggemma" else 0
            assert count + dense_layers == pytest.approx(entry["parameters"], rel=0.003), name
            counted += 1
    assert counted > 45


def test_each_entry_has_one_listed_name_that_pins_no_quant():
    names = catalogue.listed_names()
    assert len(set(names)) == len(catalogue.entries())
    assert {"qwen3:32b", "qwen3.8:27b", "gemma4:e4b", "qwen3-coder-next:latest"} <= set(names)
    assert not any(map(spelled_quant, names))
    for description in describe_models([ModelRequest(name=name) for name in names], offline=True):
        named = description.variants[0]
        assert named.embedding == ("embedding" in named.capabilities), named.tag
        sees = named.projector_bytes or named.weights.projector_bytes
        assert bool(sees) == ("vision" in named.capabilities), named.tag


@pytest.mark.parametrize(
    ("name", "quant", "tags"),
    [
        ("qwen3.5:122b-a10b", [], ["122b-a10b"]),
        ("Qwen3:30B", ["Q8_0"],
         ["30b", "30b-a3b-thinking-2507-q8_0", "30b-a3b-thinking-2507-fp16"]),
        ("gemma3:12b-it-qat", [], ["12b-it-qat"]),
        ("qwen3.8", [], ["latest", "27b-mtp-q8_0", "27b-mtp-bf16"]),
        ("glm-4.7-flash", [], ["latest", "q8_0", "bf16"]),
        ("llama3.1:8b-text-q8_0", [], ["8b-text-q8_0"]),
    ],
)  # fmt: skip
def test_offline_quants_are_those_of_the_same_model(registry, describe, name, quant, tags):
    description = describe(name, quant=quant, url=None, offline=True)
    assert [variant.tag.partition(":")[2] for variant in description.variants] == tags
    assert all(variant.approximate for variant in description.variants)
    assert "approximate" in description.notes[0]
    assert not registry.requests


@pytest.mark.parametrize(("tag", "context"), [("30b", 262144), ("30b-a3b-q8_0", 40960)])
def test_releases_of_one_size_keep_their_own_context(tag, context):
    (variant,) = describe_model(f"qwen3:{tag}", offline=True).variants
    assert variant.metadata["qwen3moe.context_length"] == context


def test_the_registry_wins_and_the_catalogue_stands_in(registry, describe):
    registry.push("qwen3:8b", weights_of("qwen3", "Q4_K_M"))
    assert not describe("qwen3:8b", url=None).variants[0].approximate
    with pytest.raises(BadInputError, match="not found"):
        describe("qwen3:32b", url=None)

    registry.fail("/", 502)
    assert not describe("qwen3:8b", url=None).variants[0].approximate
    fallback = describe("qwen3:32b", url=None)
    assert fallback.variants[0].approximate
    assert "502" in fallback.notes[0]
    with pytest.raises(DeployError, match="502"):
        describe("unlisted", url=None)


@pytest.mark.parametrize("offline", [True, False])
@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("lama3.3:70b", "'llama3.3:70b'"),
        ("qwen3.5:122b-a10", "'qwen3.5:122b-a10b'"),
        ("gpt-oss:huge", "latest, 20b, 120b"),
        ("gptoss", "'gpt-oss:latest'"),
    ],
)
def test_a_misspelling_gets_a_suggestion(describe, name, suggestion, offline):
    with pytest.raises(BadInputError, match=suggestion):
        describe(name, url=None, offline=offline)


def test_offline_does_not_import_httpx():
    program = (
        "import sys; from ollama_deploy.models.describe import describe_model;"
        "describe_model('qwen3', offline=True); print('httpx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def refresh(registry, path, *names):
    command = [sys.executable, REFRESH, "--registry", registry.url, "--catalogue", path, *names]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_refresh_adds_updates_and_drops(smol, tmp_path):
    path = tmp_path / "catalogue.json"
    path.write_text(json.dumps({"models": [{"model": "smol", "tags": {"gone": {}, "latest": {}}}]}))
    assert "Dropped smol:gone" in refresh(smol, path, "smol:135m").stderr

    (entry,) = json.loads(path.read_text())["models"]
    listed = entry["tags"]
    assert listed.keys() == {
        "latest", "135m", "135m-instruct-q4_K_M", "135m-instruct-q8_0", "135m-instruct-fp16",
    }  # fmt: skip
    assert listed["135m"] == listed["135m-instruct-q4_K_M"]
    assert listed["135m-instruct-q8_0"]["size_bytes"] == len(weights_of("chat", "Q8_0"))
    assert entry["metadata"]["llama.block_count"] == 2
    assert (entry["usual"]["tied"], entry["usual"]["capabilities"]) == (True, ["completion"])


def test_a_refreshed_entry_keeps_each_tags_head(library, describe, tmp_path, monkeypatch):  # noqa: F811
    path = tmp_path / "catalogue.json"
    path.write_text(json.dumps({"models": []}))
    refresh(library, path, "m:27b")
    monkeypatch.setattr(catalogue, "entries", lambda: json.loads(path.read_text())["models"])

    def facts(description):
        return [
            (v.quant, v.metadata["qwen35.block_count"], v.lists_head, v.parameters, v.file_bytes)
            for v in description.variants
        ]

    assert facts(describe("m:27b", url=None, offline=True)) == facts(describe("m:27b"))


def test_a_failed_refresh_changes_nothing(smol, tmp_path):
    path = tmp_path / "catalogue.json"
    path.write_text(before := json.dumps({"models": [{"model": "smol", "tags": {"135m": {}}}]}))
    smol.fail("/storage/", 403)
    result = refresh(smol, path)
    assert (result.returncode, path.read_text()) == (1, before)
    assert "403" in result.stderr


def test_quants_of_one_width_are_listed_in_one_order():
    found = [
        [variant.quant for variant in catalogue.describe(parse_name("gemma3:270m"), asked).variants]
        for asked in (["F16", "BF16"], ["BF16", "F16"])
    ]
    assert [quants[-2:] for quants in found] == [["BF16", "F16"]] * 2
