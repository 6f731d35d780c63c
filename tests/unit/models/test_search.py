"""Which tags count as other quants of a model, and what is said of each."""

import json
import threading

import pytest

from ollama_deploy.models.describe import describe_model, describe_models
from ollama_deploy.models.names import stored_name
from ollama_deploy.models.request import ModelRequest
from tests.unit.models.ggufs import gguf_bytes, weights_of, write_gguf


def tags(description):
    return [variant.tag.rpartition(":")[2] for variant in description.variants]


@pytest.mark.parametrize("name", ["smol", "smol:135m"])
def test_finds_the_quants_of_the_same_weights_only(smol, describe, name):
    description = describe(name)
    assert tags(description)[1:] == ["135m-instruct-q8_0", "135m-instruct-fp16"]
    assert [variant.quant for variant in description.variants] == ["Q4_K_M", "Q8_0", "F16"]
    assert description.variants[1].tag == f"{smol.host}/library/smol:135m-instruct-q8_0"
    assert all(variant.insecure for variant in description.variants)
    assert (description.name, description.pinned_quant, description.notes) == (name, None, ())


@pytest.mark.parametrize(
    ("named", "twin", "other", "keys"),
    [
        ("latest", "q4_K_M", "q8_0", {}),
        ("latest", "Q4_K_M", "Q8_0", {}),
        ("v2", "q4_k_m", "f16", {}),
        ("12b", "12b-it-q4_K_M", "12b-it-bf16", {}),
        ("latest", "7b-instruct-q4_K_M", "7b-instruct-q8_0", {}),
        ("30b", "30b-a3b-q4_K_M", "30b-a3b-q8_0", {"size_label": "30B-A3B"}),
        ("7b", "7b-thinking-2507-q4_K_M", "7b-thinking-2507-q8_0",
         {"finetune": "Thinking", "version": "2507"}),
    ],
)  # fmt: skip
def test_tag_patterns(registry, describe, named, twin, other, keys):
    weights = gguf_bytes(keys={f"general.{key}": value for key, value in keys.items()})
    for tag in (named, twin):
        registry.push(f"m:{tag}", weights, config={"model_type": "7.6B"})
    registry.push(f"m:{other}", weights_of("m", other.rpartition("-")[2].upper()))
    assert tags(describe(f"m:{named}")) == [named, other]


def test_the_catalogue_hints_and_the_digest_decides(registry, describe):
    for stem in ("30b-a3b", "30b-a3b-instruct-2507", "30b-a3b-thinking-2507"):
        for suffix in ("q4_K_M", "q8_0"):
            registry.push(f"qwen3:{stem}-{suffix}", weights_of(stem, suffix.upper()))
    # The catalogue has this tag on the thinking model.
    registry.push("qwen3:30b", weights_of("30b-a3b-instruct-2507", "Q4_K_M"))
    found = describe("qwen3:30b", url=None).variants
    assert [variant.tag for variant in found] == ["qwen3:30b", "qwen3:30b-a3b-instruct-2507-q8_0"]
    assert not any(variant.insecure or variant.approximate for variant in found)


def test_a_listing_finds_what_no_guess_would(registry, describe):
    for tag, quant in [("prod", "Q4_K_M"), ("run7.q4_K_M", "Q4_K_M"), ("run7.q8_0", "Q8_0")]:
        registry.push(f"team/m:{tag}", weights_of("m", quant))
    assert tags(describe("team/m:prod")) == ["prod"]
    registry.lists_tags = True
    assert tags(describe("team/m:prod")) == ["prod", "run7.q8_0"]


def test_of_two_twins_the_one_with_the_same_template_wins(registry, describe):
    registry.push("m:7b", weights_of("m", "Q4_K_M"), template=b"chat")
    for stem, template in [("7b", b"raw"), ("7b-chat", b"chat")]:
        for suffix in ("q4_K_M", "q8_0"):
            registry.push(f"m:{stem}-{suffix}", weights_of("m", suffix.upper()), template=template)
    assert tags(describe("m:7b")) == ["7b", "7b-chat-q8_0"]


def test_a_sibling_of_another_size_is_left_out(smol, describe):
    smol.push("smol:135m-instruct-q8_0", gguf_bytes("Q8_0", layers=5))
    description = describe("smol:135m")
    assert "135m-instruct-q8_0" not in tags(description)
    assert "layers differ" in description.notes[0]


def test_a_tag_that_spells_a_quant_pins_it_and_is_not_searched_from(smol, describe):
    description = describe("smol:135m-instruct-q8_0")
    assert (description.pinned_quant, tags(description)) == ("Q8_0", ["135m-instruct-q8_0"])
    assert len([path for path, _ in smol.requests if "/manifests/" in path]) == 1


def test_describe_model_does_not_search(smol):
    assert tags(describe_model("smol:135m", registry=smol.url)) == ["135m"]


def test_headers_are_read_only_for_quants_that_could_be_chosen(smol, describe):
    smol.push("smol:135m-instruct-q4_0", weights_of("chat", "Q4_0"))
    smol.push("smol:135m-instruct-q3_K_S", gguf_bytes("Q3_K_M"))

    automatic = {v.quant: v.approximate for v in describe("smol:135m").variants}
    assert automatic == {"Q4_K_M": False, "Q8_0": False, "F16": True}
    assert len(smol.header_reads()) == 2

    asked = {v.quant: v.approximate for v in describe("smol:135m", quant=["q3_k_s"]).variants}
    assert asked == {"Q4_K_M": False, "Q3_K_S": False, "Q8_0": True, "F16": True}
    assert len(smol.header_reads()) == 3


def test_an_older_format_counts_once_the_host_holds_it(smol, describe):
    digest = smol.push("smol:135m-instruct-q4_0", weights_of("chat", "Q4_0"))
    stored = {stored_name(f"{smol.host}/library/smol:135m-instruct-q4_0"): digest}
    assert "135m-instruct-q4_0" in tags(describe("smol:135m", stored=stored))


def test_quants_are_probed_concurrently(smol, describe):
    together = threading.Barrier(3, timeout=5)  # breaks unless all three are asked for at once
    smol.faults[r"-(q5_K_M|q6_K|q8_0)$"] = lambda: together.wait() is None
    assert "135m-instruct-q8_0" in tags(describe("smol:135m"))
    assert not together.broken


def test_hugging_face(registry, describe):
    registry.push("u/r-GGUF:latest", weights_of("r", "Q4_K_M"))
    registry.push("u/r-GGUF:Q4_K_M", weights_of("r", "Q4_K_M"))
    registry.push("u/r-GGUF:Q6_K", weights_of("r", "Q6_K"))
    registry.fail("/Q5_K_M$", 400, b'{"error":"The specified tag is not available"}')
    registry.fail("/Q8_0$", 400, b'{"error":"The specified tag is a sharded GGUF."}')
    description = describe("https://hf.co/u/r-GGUF")
    assert [v.tag for v in description.variants] == ["hf.co/u/r-GGUF:latest", "hf.co/u/r-GGUF:Q6_K"]
    assert "hf.co/u/r-GGUF:Q8_0 is a sharded GGUF" in description.notes[0]


def test_sources_follow_the_found_quants_and_requests_keep_their_order(smol, tmp_path):
    file = str(write_gguf(tmp_path / "m.gguf", "Q5_K_M"))
    sources = ("smol:135m-q6_K", "smol:135m-instruct-fp16", file)
    requests = [ModelRequest(name=file), ModelRequest(name="smol", sources=sources)]
    first, second = describe_models(requests, registry=smol.url)
    assert first.name == file
    assert [v.quant for v in second.variants] == ["Q4_K_M", "Q8_0", "F16", "Q6_K", "Q5_K_M"]
    assert not any(variant.approximate for variant in second.variants)


def test_every_layer_of_a_tag_is_accounted_for(registry):
    digest = registry.push(
        "m:v",
        weights_of("m", "Q4_K_M"),
        config={"model_family": "qwen35", "requires": "0.17.1", "model_families": None},
        projector=bytes(1000),
        draft=gguf_bytes("Q8_0", layers=1),
        params=json.dumps({"num_ctx": 4096, "stop": ["a", "b"], "odd": {}}).encode(),
    )
    (variant,) = describe_model(f"{registry.url}/library/m:v").variants
    assert (variant.family, variant.requires) == ("qwen35", "0.17.1")
    assert (variant.manifest_digest, variant.projector_bytes) == (digest, 1000)
    assert (variant.draft.quant, variant.draft.metadata["llama.block_count"]) == ("Q8_0", 1)
    assert variant.parameters == {"num_ctx": 4096, "stop": ("a", "b")}
    assert {blob.digest: blob.size_bytes for blob in variant.blobs} == {
        name: len(content) for name, content in registry.blobs.items()
    }
    assert variant.insecure
