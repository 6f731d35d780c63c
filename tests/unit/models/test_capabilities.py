"""Capabilities, by Ollama's rules. The templates are written for these tests."""

import shutil

import pytest

from ollama_deploy.models import cache
from ollama_deploy.models.describe import describe_model
from tests.unit.models.ggufs import gguf_bytes, write_gguf

JINJA = {"tokenizer.chat_template": "{% if tools %}{{ tools }}{% endif %}<think></think>"}
GO_TOOLS = "{{ .Tools }}{{ range .Messages }}{{ .ToolCalls }}<tool_response>{{ end }}"


def each_message(body):
    return "{{- range $i, $_ := .Messages }}" + body + "{{ end }}"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "completion"),
        (JINJA, "completion tools thinking"),
        ({"llama.pooling_type": 1}, "embedding"),
        ({"llama.vision.block_count": 2, "llama.audio.block_count": 1}, "completion vision audio"),
    ],
)
def test_a_file(tmp_path, keys, expected):
    (variant,) = describe_model(str(write_gguf(tmp_path / "m.gguf", keys=keys))).variants
    assert " ".join(variant.capabilities) == expected
    assert "tokenizer.chat_template" not in variant.metadata


@pytest.mark.parametrize(
    ("keys", "template", "config", "expected"),
    [
        ({}, "{{ $.Tools }}{{ .Suffix }}", {}, "tools insert"),
        ({}, 'No .Tools {{/* .Tools */}}{{ print ".Suffix" }}', {}, ""),
        ({}, each_message("{{ if .Thinking -}}\n<t>{{ .Thinking }}</t>{{ end }}"), {}, "thinking"),
        ({}, each_message("{{ if .Thinking }}{{ .Thinking }}{{ end }}"), {}, ""),
        ({}, "<t>{{ .Thinking }}</t>", {}, ""),
        (JINJA, "{{ .Prompt }}", {}, "tools thinking"),  # the file's template offers more
        (JINJA, GO_TOOLS, {}, "tools"),  # but could not pass a tool's reply back
        (JINJA, "{{ .Prompt }}", {"renderer": "x"}, ""),
        ({}, "{{ .Prompt }}", {"parser": "qwen3-coder"}, "tools"),
        ({}, "{{ .Prompt }}", {"parser": "qwen3.5"}, "tools thinking"),
        ({}, "{{ .Prompt }}", {"parser": "olmo3-think"}, "thinking"),
        ({}, "<|start|>{{ .Tools }}<|end|>", {"model_family": "gptoss"}, "tools thinking"),
        ({}, "{{ .Prompt }}", {"capabilities": ["vision"], "parser": None}, "vision"),
    ],
)  # fmt: skip
def test_a_tag(registry, describe, keys, template, config, expected):
    registry.push("m:q4_K_M", gguf_bytes(keys=keys), template=template.encode(), config=config)
    (variant,) = describe("m:q4_K_M").variants
    assert variant.capabilities == ("completion", *expected.split())
    assert describe("m:q4_K_M", offline=True).variants == (variant,)


@pytest.mark.parametrize(("hears", "expected"), [(True, ("vision", "audio")), (False, ("vision",))])
def test_a_projector(registry, describe, hears, expected):
    projector = gguf_bytes(keys={"general.architecture": "clip", "clip.has_audio_encoder": hears})
    registry.push("m:q4_K_M", gguf_bytes(), projector=projector)
    assert describe("m:q4_K_M").variants[0].capabilities == ("completion", *expected)


def test_a_cache_without_templates_serves_offline_and_is_completed_once(
    registry, describe, cache_home
):
    registry.push("m:q4_K_M", gguf_bytes(keys=JINJA), template=b"{{ .Suffix }}")
    (complete,) = describe("m:q4_K_M").variants
    shutil.rmtree(cache_home / "ollama-deploy/v1/templates")
    for blob in complete.blobs:
        if cache.get("documents", blob.digest) == b"{{ .Suffix }}":
            cache._path("documents", blob.digest).unlink()

    (older,) = describe("m:q4_K_M", offline=True).variants
    assert older == complete.replace(capabilities=("completion",))
    assert describe("m:q4_K_M").variants == (complete,)
    registry.requests.clear()
    describe("m:q4_K_M")
    assert len(registry.requests) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gpt-oss:20b", "completion tools thinking"),
        ("gemma3:12b", "completion vision"),
        ("gemma4:e4b", "completion tools vision thinking audio"),
        ("qwen3:30b-instruct", "completion tools"),
        ("qwen2.5-coder:7b", "completion tools insert"),
        ("nomic-embed-text", "embedding"),
    ],
)
def test_the_catalogue(name, expected):
    assert " ".join(describe_model(name, offline=True).variants[0].capabilities) == expected
