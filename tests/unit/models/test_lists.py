"""Tags that are manifest lists, as releases before and since 0.40 get them."""

import hashlib
import json
import time

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models import cache
from ollama_deploy.models.names import stored_name
from tests.unit.models.fake_registry import LIST_TYPE, MANIFEST_TYPE
from tests.unit.models.ggufs import weights_of

NAME = "m:q4_K_M"
OLD, NEW = "0.35.1", "0.40.0"


@pytest.fixture
def digests(registry):
    """The manifests of three builds of one model."""
    return {tag: registry.push(f"m:{tag}", weights_of(tag, "Q4_K_M")) for tag in "abc"}


@pytest.fixture
def listed(registry, digests):
    """NAME is build `a` for releases that read lists, and a build of its own for the others."""
    registry.push(NAME, weights_of("plain", "Q4_K_M"))
    registry.push_list(NAME, registry.entry("ggml", "m:b"), registry.entry("llamacpp", "m:a"))
    return registry


def build(description):
    return description.variants[0].metadata["general.name"]


def holding(variant):
    return {stored_name(variant.tag): variant.manifest_digest}


def test_a_list_is_described_by_the_child_that_is_pulled(listed, digests, describe):
    (variant,) = describe(NAME).variants
    assert (variant.manifest_digest, variant.runner) == (digests["a"], "llamacpp")
    assert not any(digests["b"] in path for path, _ in listed.requests)
    assert variant.blobs == describe("m:a").variants[0].blobs


@pytest.mark.parametrize(
    ("version", "accept", "chosen"),
    [(OLD, MANIFEST_TYPE, "plain"), (NEW, f"{LIST_TYPE}, {MANIFEST_TYPE}", "a")],
)
def test_the_registry_is_asked_as_the_release_asks(listed, describe, version, accept, chosen):
    assert build(describe(NAME, version=version)) == chosen
    _, headers = listed.requests[0]
    assert headers["Accept"] == accept
    assert headers["User-Agent"].startswith(f"ollama/{version} ")


@pytest.mark.parametrize(
    ("runners", "chosen", "runner"),
    [
        (["mlx", "ggml", "llamacpp"], "c", "llamacpp"),
        (["mlx", "ggml"], "b", "ggml"),
        (["ggml", " LlamaCPP "], "b", "llamacpp"),
        (["llamacpp", "llamacpp"], "a", "llamacpp"),
        (["future", None, "ggml"], "c", "ggml"),
    ],
)
def test_the_choice_of_child(registry, digests, describe, runners, chosen, runner):
    registry.push_list(NAME, *map(registry.entry, runners, ("m:a", "m:b", "m:c")))
    (variant,) = describe(NAME).variants
    assert (variant.manifest_digest, variant.runner) == (digests[chosen], runner)


@pytest.mark.parametrize(("media_type", "chosen"), [("", "a"), ("application/future", "b")])
def test_a_child_of_an_unknown_type_is_passed_over(registry, digests, describe, media_type, chosen):
    first = registry.entry("llamacpp", "m:a") | {"mediaType": media_type}
    registry.push_list(NAME, first, registry.entry("ggml", "m:b"))
    assert build(describe(NAME)) == chosen


def test_a_digest_may_be_spelled_as_a_file_name_in_capitals(registry, digests, describe):
    entry = registry.entry("ggml", "m:a") | {"digest": f"sha256-{digests['a'].upper()}"}
    registry.push_list(NAME, entry)
    assert describe(NAME).variants[0].manifest_digest == digests["a"]


def test_a_reference_may_carry_empty_fields(registry, digests, describe):
    empty = {"config": {"mediaType": "", "digest": "", "size": 0}, "layers": None}
    registry.push_list(NAME, registry.entry("ggml", "m:a") | empty)
    assert describe(NAME).variants[0].manifest_digest == digests["a"]


def test_a_manifest_names_its_own_runner(registry, digests, describe):
    registry.push("m:own", weights_of("own", "Q4_K_M"), runner="LlamaCPP")
    registry.push_list(NAME, registry.entry("ggml", "m:own"))
    runners = [describe(name).variants[0].runner for name in (NAME, "m:own", "m:a")]
    assert runners == ["llamacpp", "llamacpp", None]


@pytest.mark.parametrize("has_digest", [True, False])
def test_an_inline_child_has_its_stated_digest_or_that_of_ollamas_encoding(
    registry, digests, describe, has_digest
):
    manifest = json.loads(registry.manifests["library/m:a"])
    config, layer = (
        '"mediaType":"{mediaType}","digest":"{digest}","size":{size}'.format(**fields)
        for fields in (manifest["config"], *manifest["layers"])
    )
    encoded = (
        f'{{"schemaVersion":2,"mediaType":"","config":{{{config}}},'
        f'"layers":[{{{layer},"from":"é\\u0026"}}],"runner":"GGML"}}'
    ).encode()
    manifest["layers"][0]["from"] = "é&"
    if has_digest:
        manifest["digest"] = registry.entry("ggml", "m:a")["digest"]
    else:
        registry.add_blob(encoded)
    registry.push_list(NAME, {"runner": "GGML", "unknown": 1, **manifest})
    (variant,) = describe(NAME).variants
    digest = digests["a"] if has_digest else hashlib.sha256(encoded).hexdigest()
    assert (variant.manifest_digest, variant.runner) == (digest, "ggml")
    assert describe(NAME, offline=True).variants == (variant,)


@pytest.mark.parametrize(
    ("runners", "cause"),
    [(["mlx"], "only for mlx,"), (["future", "MLX"], "only for future, mlx,"), ([], "no runner")],
)
def test_a_list_without_gguf_weights_is_refused(registry, digests, describe, runners, cause):
    registry.push_list(NAME, *(registry.entry(runner, "m:a") for runner in runners))
    with pytest.raises(BadInputError, match=f"{cause}.*Choose a GGUF tag"):
        describe(NAME)


def test_a_plain_manifest_for_mlx_is_refused(registry, describe):
    registry.push(NAME, weights_of("m", "Q4_K_M"), runner="mlx")
    with pytest.raises(BadInputError, match="MLX"):
        describe(NAME)


@pytest.mark.parametrize("declared", [True, False])
def test_a_nested_list_is_refused(listed, describe, declared):
    inner = {"digest": listed.add_blob(listed.lists[f"library/{NAME}"]), "runner": "llamacpp"}
    inner["mediaType"] = LIST_TYPE if declared else MANIFEST_TYPE
    listed.push_list(NAME, inner, listed.entry("ggml", "m:b"))
    with pytest.raises(BadInputError, match="holds another list"):
        describe(NAME)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"digest": ""}, "not a valid manifest list"),
        ({"digest": "sha256:../../tags/list"}, "not a valid manifest list"),
        ({"config": {"digest": f"sha256:{'0' * 64}", "size": 1}}, "not a valid manifest list"),
        ({"digest": f"sha256:{'0' * 64}"}, "file that the registry lacks"),
    ],
)
def test_a_broken_entry(registry, digests, describe, change, cause):
    registry.push_list(NAME, registry.entry("llamacpp", "m:a") | change)
    with pytest.raises(DeployError, match=cause):
        describe(NAME)


def test_a_child_is_checked_against_its_digest(listed, digests, describe):
    listed.blobs[f"sha256:{digests['a']}"] = listed.manifests["library/m:b"]
    with pytest.raises(DeployError, match="does not match its digest"):
        describe(NAME)


def test_a_list_that_is_forced_on_an_old_release_is_refused(listed, describe):
    listed.manifests |= listed.lists
    with pytest.raises(DeployError, match=f"0.40 or later, not {OLD}.*ollama_version"):
        describe(NAME, version=OLD)


def test_other_quants_are_found_among_lists(smol, describe):
    for tag in ("135m", "135m-instruct-q4_K_M", "135m-instruct-q8_0"):
        smol.push_list(f"smol:{tag}", smol.entry("llamacpp", f"smol:{tag}"))
    smol.push_list("smol:135m-instruct-q6_K", smol.entry("mlx", "smol:135m"))
    description = describe("smol:135m")
    assert [(variant.quant, variant.runner) for variant in description.variants] == [
        ("Q4_K_M", "llamacpp"), ("Q8_0", "llamacpp"), ("F16", None),
    ]  # fmt: skip
    assert "q6_K is published only for mlx" in description.notes[0]
    assert describe("smol:135m", offline=True) == description


def test_a_rerun_asks_only_for_the_list(listed, describe):
    first = describe(NAME)
    listed.requests.clear()
    assert describe(NAME, stored=holding(first.variants[0])) == first
    assert [path for path, _ in listed.requests] == ["/v2/library/m/manifests/q4_K_M"]


def test_the_cache_keeps_each_release_its_own_answer(listed, describe):
    online = {OLD: describe(NAME, version=OLD)}
    with pytest.raises(BadInputError, match="not in the offline catalogue or the cache"):
        describe(NAME, version=NEW, offline=True)
    online[NEW] = describe(NAME, version=NEW)
    listed.stop()
    for version, description in online.items():
        assert describe(NAME, version=version, offline=True) == description
        assert describe(NAME, version=version).variants == description.variants


def test_a_plain_tag_does_not_take_the_runner_of_a_list_that_shares_it(listed, describe):
    describe(NAME)
    assert describe("m:a").variants[0].runner is None
    assert describe("m:a", offline=True).variants[0].runner is None


def test_a_change_to_another_child_is_not_a_move(listed, describe):
    first = describe(NAME)
    listed.push_list(NAME, listed.entry("llamacpp", "m:a"), listed.entry("mlx", "m:c"))
    assert describe(NAME, stored=holding(first.variants[0])) == first


def test_a_held_child_is_kept_with_its_runner_when_the_list_moves(listed, describe):
    (held,) = describe(NAME).variants
    listed.push_list(NAME, listed.entry("ggml", "m:c"))
    description = describe(NAME, stored=holding(held))
    assert (description.variants, description.moved) == ((held,), (stored_name(held.tag),))


@pytest.mark.parametrize(("before", "after"), [(OLD, NEW), (NEW, OLD)])
def test_a_host_keeps_its_copy_when_its_release_changes(listed, describe, before, after):
    (held,) = describe(NAME, version=before).variants
    (kept,) = describe(NAME, version=after, stored=holding(held)).variants
    assert (kept.manifest_digest, kept.blobs) == (held.manifest_digest, held.blobs)


def test_a_host_keeps_its_copy_of_a_tag_that_now_needs_a_newer_release(listed, describe):
    (held,) = describe(NAME, version=OLD).variants
    listed.fail("/manifests/", 412)
    description = describe(NAME, version=OLD, stored=holding(held))
    assert description.variants == (held,)
    assert f"needs a newer Ollama than {OLD}" in " ".join(description.notes)


def test_a_held_quant_stays_when_a_new_release_gets_another_model(smol, describe):
    held = describe("smol:135m", version=OLD).variants[1]
    smol.push_list("smol:135m", smol.entry("llamacpp", "smol:135m-q4_K_M"))
    assert held in describe("smol:135m", version=NEW, stored=holding(held)).variants


@pytest.fixture
def from_an_undivided_cache(smol, describe, cache_home):
    """A description whose record is where ollama-deploy kept it before it read lists."""
    description = describe("smol:135m", version=OLD)
    (path,) = (path for path in cache_home.glob("*/v1/repositories/*") if not path.suffix)
    record = json.loads(path.read_bytes().partition(b"\n")[2])
    path.unlink()
    fields = {key: record[key] for key in ("digests", "obstacles", "stems", "former_stems")}
    fields["asked_at"] = dict.fromkeys(record["digests"], time.time())
    key = f"{smol.host}/library/smol"
    cache.update("repositories", key, lambda _: json.dumps(fields).encode())
    return description


@pytest.mark.parametrize("version", [OLD, NEW])
def test_an_undivided_cache_still_answers_offline(from_an_undivided_cache, describe, version):
    assert describe("smol:135m", version=version, offline=True) == from_an_undivided_cache


def test_an_undivided_cache_gives_way_to_the_registry(from_an_undivided_cache, smol, describe):
    held = from_an_undivided_cache.variants[0]
    smol.push_list("smol:135m-instruct-q8_0", smol.entry("llamacpp", "smol:135m-instruct-q8_0"))
    description = describe("smol:135m", stored=holding(held))
    assert [variant.runner for variant in description.variants] == [None, "llamacpp", None]
    assert describe("smol:135m", offline=True) == description
    assert describe("smol:135m", version=OLD, offline=True) == from_an_undivided_cache
