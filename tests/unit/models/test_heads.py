"""Finding the tags that add a multi-token prediction head to a model."""

import json
from functools import cache

import pytest

from ollama_deploy.models import heads
from ollama_deploy.models.names import stored_name
from tests.unit.models.ggufs import gguf_bytes
from tests.unit.models.test_search import tags

BOTH = ["27b", "27b-q8_0", "27b-mtp-q4_K_M", "27b-mtp-q8_0"]


@cache
def plain(quant, release="", architecture="qwen35", more=()):
    keys = {"general.architecture": architecture, "general.name": f"m{release}"}
    return gguf_bytes(quant, keys=keys, more=more)


def headed(quant, keys=(), **options):
    keys = {"general.architecture": "qwen35", "qwen35.nextn_predict_layers": 1, **dict(keys)}
    return gguf_bytes(quant, **{"layers": 3, "keys": keys, **options})


def asked(registry):
    return [path.rpartition("/")[2] for path, _ in registry.requests if "/manifests/" in path]


def holding(registry, tag):
    return {stored_name(f"{registry.host}/library/m:{tag}"): registry.digests[tag]}


@pytest.fixture
def library(registry):
    files = {"27b": plain("Q4_K_M"), "27b-q4_K_M": plain("Q4_K_M"), "27b-q8_0": plain("Q8_0")}
    registry.digests = {tag: registry.push(f"m:{tag}", file) for tag, file in files.items()}
    for suffix in ("q4_K_M", "q8_0"):
        params = json.dumps({"draft_num_predict": 4}).encode()
        digest = registry.push(f"m:27b-mtp-{suffix}", headed(suffix.upper()), params=params)
        registry.digests[f"27b-mtp-{suffix}"] = digest
    return registry


def test_they_follow_the_plain_quants_and_cost_a_request_each(library, describe):
    description = describe("m:27b")
    assert (tags(description), description.notes) == (BOTH, ())
    assert [v.weights.draft_head_bytes > 0 for v in description.variants] == [0, 0, 1, 1]
    assert description.variants[2].parameters == {"draft_num_predict": 4}
    assert {tag.lower() for tag in asked(library) if "mtp" in tag} == {
        "27b-mtp-q4_k_m",
        "27b-mtp-q8_0",
    }
    assert describe("m:27b", offline=True) == description


CLIP = gguf_bytes("F16", keys={"general.architecture": "clip", "clip.has_vision_encoder": True})


@pytest.mark.parametrize(
    ("only_plain", "lack"),
    [
        ({"projector": CLIP}, "vision"),
        ({"config": {"renderer": "qwen3.5", "parser": "qwen3.5"}}, "tools"),
        ({"system": b"You write code."}, "the same system prompt"),
    ],
)
def test_one_that_would_lose_something_is_left_out(registry, describe, only_plain, lack):
    for tag in ("27b", "27b-q4_K_M"):
        registry.push(f"m:{tag}", plain("Q4_K_M"), **only_plain)
    registry.push("m:27b-mtp-q4_K_M", headed("Q4_K_M"))

    description = describe("m:27b")

    assert tags(description) == ["27b"]
    assert lack in description.notes[0].partition("lacks")[2]


@pytest.mark.parametrize("file", [b"junk", headed("Q4_K_M", {"general.finetune": "base"})], ids=len)
def test_a_damaged_one_or_another_tuning_is_left_out(registry, describe, file):
    keys = {"general.architecture": "qwen35", "general.finetune": "Instruct"}
    for tag in ("27b", "27b-q4_K_M"):
        registry.push(f"m:{tag}", gguf_bytes("Q4_K_M", keys=keys))
    registry.push("m:27b-mtp-q4_K_M", file)

    description = describe("m:27b")

    assert tags(description) == ["27b"]
    assert description.notes[0].endswith("It is left out.")


def test_an_architecture_that_cannot_draft_is_not_probed(smol, describe):
    describe("smol:135m")
    assert not [tag for tag in asked(smol) if "mtp" in tag]


@pytest.mark.parametrize(
    "other",
    [
        {"layers": 4},
        {"tokens": 17},
        {"more": ("blk.0.ffn_up",)},
        {"keys": (("qwen35.expert_count", 8),)},
        {"keys": (("qwen35.nextn_predict_layers", 0),), "layers": 2},
        {"keys": (("general.architecture", "qwen35moe"), ("qwen35moe.nextn_predict_layers", 1))},
    ],
)
def test_another_model_under_such_a_name_is_left_out(library, describe, other):
    library.push("m:27b-mtp-q8_0", headed("Q8_0", **other))
    description = describe("m:27b")
    assert tags(description) == BOTH[:-1]
    assert "27b-mtp-q8_0 is not" in description.notes[0]


def test_the_head_of_an_earlier_release_is_not_taken(library, describe):
    for tag in ("27b", "27b-instruct-q4_K_M"):
        library.push(f"m:{tag}", plain("Q4_K_M", release="2"))
    assert tags(describe("m:27b")) == ["27b"]


@pytest.mark.parametrize(("architecture", "drafts"), [("qwen35", True), ("qwen3next", False)])
def test_a_legacy_head_counts_where_ollama_uses_it(library, describe, architecture, drafts):
    for tag in ("27b", "27b-q4_K_M"):
        library.push(f"m:{tag}", plain("Q4_K_M", architecture=architecture, more=("mtp.fc",)))
    description = describe("m:27b")
    assert (description.variants[0].weights.draft_head_bytes > 0) == drafts
    assert ("27b-mtp-q4_K_M" in tags(description)) == drafts


@pytest.mark.parametrize(
    ("tag", "quant", "expected"),
    [
        ("27b", [], BOTH),
        ("27b", ["q8_0"], ["27b", "27b-q8_0", "27b-mtp-q8_0"]),
        ("27b-mtp", [], ["27b-mtp-q4_K_M", "27b-mtp-q8_0"]),
        ("27b-mtp-q8_0", [], ["27b-mtp-q8_0"]),
        ("27b-q8_0", [], ["27b-q8_0"]),
    ],
)
def test_a_name_means_the_same_in_a_registry_the_cache_and_the_catalogue(
    library, describe, tag, quant, expected
):
    for description in (
        describe(f"m:{tag}", quant=quant),
        describe(f"m:{tag}", quant=quant, offline=True),
        describe(f"qwen3.6:{tag}", quant=quant, url=None, offline=True),
    ):
        assert [found for found in tags(description) if "bf16" not in found] == expected
        assert description.pinned_quant == ("Q8_0" if "q8" in tag else None)


def test_the_catalogue_gives_a_head_its_keys_and_the_tags_setting(describe):
    variants = describe("qwen3.6:27b", url=None, offline=True).variants
    named, with_head = variants[0], variants[-1]
    assert (named.metadata["qwen35.block_count"], named.parameters) == (64, {})
    assert with_head.metadata["qwen35.block_count"] == 65
    assert with_head.metadata["qwen35.nextn_predict_layers"] == 1
    assert with_head.parameters == {"draft_num_predict": 4}
    # The published files have 27,320,697,856 parameters, of which 424,699,392 are the head's.
    assert with_head.weights.parameters == pytest.approx(27_320_697_856, rel=1e-3)
    assert with_head.weights.draft_head_bytes == pytest.approx(424_699_392 * 8.5 / 8, rel=0.04)


@pytest.mark.parametrize("quant", [[], ["q8_0"]])
@pytest.mark.parametrize("held", ["27b-q8_0", "27b-mtp-q8_0"])
def test_an_unchanged_rerun_asks_for_the_name_and_the_held_tag(library, describe, held, quant):
    first = describe("m:27b", quant=quant)
    library.requests.clear()
    assert describe("m:27b", quant=quant, stored=holding(library, held)) == first
    assert (asked(library), len(library.requests)) == (["27b", held], 2)


def test_a_held_tag_is_found_whatever_quant_is_wanted_and_after_a_move(library, describe):
    stored = holding(library, "27b-mtp-q8_0")
    assert "27b-mtp-q8_0" in tags(describe("m:27b", quant=["q4_K_M"], stored=stored))
    library.push("m:27b", plain("Q4_K_M", release="2"))
    assert "27b-mtp-q8_0" in tags(describe("m:27b", stored=stored))


def test_a_cache_that_never_asked_for_them_still_serves(library, describe, monkeypatch):
    with monkeypatch.context() as older_release:
        older_release.setattr(heads, "may_gain_head", lambda _: False)
        describe("m:27b")
    assert tags(describe("m:27b", offline=True)) == ["27b", "27b-q8_0"]
