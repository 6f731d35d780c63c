import json
import subprocess
import sys
from pathlib import Path

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models import catalogue
from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.quants import bits_per_weight
from tests.unit.models.ggufs import weights_of

REFRESH = Path(__file__).parents[3] / "scripts" / "refresh-catalogue"
NEEDED_KEYS = ("block_count", "context_length", "embedding_length", "attention.head_count")


def test_every_listed_tag_can_be_sized():
    for entry in catalogue.entries():
        assert catalogue.CatalogueEntry.__required_keys__ <= entry.keys()
        for tag in entry["tags"]:
            (variant,) = describe_model(f"{entry['model']}:{tag}", offline=True).variants
            metadata = variant.metadata
            assert all(f"{variant.family}.{key}" in metadata for key in NEEDED_KEYS), variant.tag
            # Vision towers add to a file, and nothing much takes away from it.
            bits = 8 * variant.file_bytes / entry["parameters"]
            assert 0.85 < bits / bits_per_weight(variant.quant) < 2.2, variant.tag
            for key, value in metadata.items():
                if key.endswith(("head_count_kv", "window_pattern")) and isinstance(value, tuple):
                    assert len(value) >= metadata[f"{variant.family}.block_count"], variant.tag


@pytest.mark.parametrize(
    ("name", "quant", "tags"),
    [
        ("qwen3.5:122b-a10b", [], ["122b-a10b"]),
        ("Qwen3:30B", ["Q8_0"],
         ["30b", "30b-a3b-thinking-2507-q8_0", "30b-a3b-thinking-2507-fp16"]),
        ("gemma3:12b-it-qat", [], ["12b-it-qat"]),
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


def test_a_failed_refresh_changes_nothing(smol, tmp_path):
    path = tmp_path / "catalogue.json"
    path.write_text(before := json.dumps({"models": [{"model": "smol", "tags": {"135m": {}}}]}))
    smol.fail("/storage/", 403)
    result = refresh(smol, path)
    assert (result.returncode, path.read_text()) == (1, before)
    assert "403" in result.stderr
