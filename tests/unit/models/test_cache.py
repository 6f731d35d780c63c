"""Reruns: with the registry up, down or changed, and from many processes at once."""

import subprocess
import sys
import time
from collections import Counter

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models.names import stored_name
from tests.unit.models.ggufs import weights_of


def holding(variant):
    return {stored_name(variant.tag): variant.manifest_digest}


def test_a_rerun_asks_only_for_manifests(smol, describe):
    first = describe("smol")
    smol.requests.clear()
    assert describe("smol") == first
    assert all("/manifests/" in path for path, _ in smol.requests)


def asked_tags(registry):
    tags = sorted(path.rpartition("/")[2] for path, _ in registry.requests)
    registry.requests.clear()
    return tags


def test_a_deployed_host_asks_only_about_the_named_tag_and_its_own(smol, describe):
    first = describe("smol")
    smol.requests.clear()
    assert describe("smol", stored=holding(first.variants[1])) == first
    assert asked_tags(smol) == ["135m-instruct-q8_0", "latest"]
    assert describe("smol", stored=holding(first.variants[0])) == first
    assert asked_tags(smol) == ["latest"]


def test_a_new_quant_reaches_a_deployed_host_on_request_or_after_a_day(smol, describe, monkeypatch):
    stored = holding(describe("smol").variants[0])
    smol.push("smol:135m-instruct-q6_K", weights_of("chat", "Q6_K"))
    smol.push("smol:135m-instruct-q5_K_M", weights_of("chat", "Q5_K_M"))

    def quants(**fields):
        return {variant.quant for variant in describe("smol", stored=stored, **fields).variants}

    assert not quants() & {"Q6_K", "Q5_K_M"}
    assert quants(quant=["Q6_K"]) & {"Q6_K", "Q5_K_M"} == {"Q6_K"}
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert quants() >= {"Q6_K", "Q5_K_M"}


def test_neither_an_offline_nor_an_online_run_imports_what_it_does_not_use(smol):
    program = f"""
import sys
from ollama_deploy.models.describe import describe_model
describe_model("qwen3:8b", offline=True)
print("httpx" in sys.modules)
describe_model("smol", registry="{smol.url}")
print("httpx" in sys.modules, "rich" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.split() == ["False", "True", "False"]


@pytest.mark.parametrize("name", ["smol", "smol:135m", "smol:135m-q6_K", "smol:alone"])
def test_a_rerun_is_the_same_with_the_registry_down(smol, describe, name):
    smol.push("smol:alone", weights_of("alone", "Q4_K_M"))
    first = describe(name)
    assert describe(name, offline=True) == first
    smol.stop()
    second = describe(name)
    assert second.variants == first.variants
    assert "from the cache" in second.notes[0]


def test_a_failing_registry_is_not_retried_when_the_cache_can_answer(smol, describe):
    first = describe("smol")
    smol.requests.clear()
    smol.fail("/", 503)
    assert describe("smol").variants == first.variants
    assert len(smol.requests) == 1


def test_the_cache_does_not_deny_a_quant_that_was_never_asked_for(smol, describe):
    describe("smol")
    smol.stop()
    with pytest.raises(DeployError, match="cannot be reached"):
        describe("smol", quant=["IQ3_M"])


def test_a_mirror_is_never_answered_from_the_catalogue(registry, describe):
    registry.stop()
    with pytest.raises(DeployError, match="cannot be reached"):
        describe("qwen3:8b")
    with pytest.raises(BadInputError, match="offline"):
        describe("qwen3:8b", offline=True)


@pytest.mark.parametrize("kind", ["headers", "documents", "manifests", "repositories"])
def test_damaged_entries_are_fetched_again(smol, describe, cache_home, kind):
    first = describe("smol")
    entries = [path for path in cache_home.glob(f"*/*/{kind}/*") if not path.suffix]
    assert entries
    for path in entries:
        path.write_bytes(path.read_bytes()[:-1])
    assert describe("smol") == first
    assert describe("smol", offline=True) == first


def test_an_unwritable_cache_says_what_to_do(smol, describe, cache_home):
    cache_home.write_text("a file where a directory should be")
    with pytest.raises(DeployError, match="XDG_CACHE_HOME"):
        describe("smol")


def test_ten_forked_workers_fetch_each_header_once(smol):
    smol.faults["/storage/"] = lambda: time.sleep(0.05)
    program = f"""
import multiprocessing
import ollama_deploy.models.registry
from ollama_deploy.models.describe import ModelRequest, describe_models

def work(_):
    return describe_models([ModelRequest(name="smol")], registry="{smol.url}")[0].model_dump_json()

with multiprocessing.get_context("fork").Pool(10) as pool:
    print(len(set(pool.map(work, range(10), chunksize=1))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
    assert list(Counter(smol.header_reads()).values()) == [1, 1]


def test_a_moved_tag_is_followed_unless_the_host_holds_it(smol, describe):
    before = describe("smol:135m").variants[0]
    moved = smol.push("smol:135m", weights_of("retrained", "Q4_K_M"))

    held = describe("smol:135m", stored=holding(before))
    assert held.variants[0] == before
    assert f"has moved to {moved[:12]}" in held.notes[0]

    fresh = describe("smol:135m")
    assert [variant.manifest_digest for variant in fresh.variants] == [moved]


def test_a_held_quant_outlives_its_tag(smol, describe):
    before = describe("smol:135m").variants[1]
    del smol.manifests["library/smol:135m-instruct-q8_0"]
    description = describe("smol:135m", stored=holding(before))
    assert description.variants[1] == before
    assert "is gone from" in description.notes[0]


def test_a_held_quant_stays_when_the_named_tag_moves_to_another_model(smol, describe):
    before = describe("smol:135m").variants[1]
    smol.push("smol:135m", weights_of("base", "Q4_K_M"))
    assert before not in describe("smol:135m").variants
    description = describe("smol:135m", stored=holding(before))
    assert before in description.variants
    assert "has moved" in description.notes[0]


def test_an_unknown_held_version_is_reported(smol, describe):
    current = describe("smol:135m").variants[0]
    description = describe("smol:135m", stored={stored_name(current.tag): "0" * 64})
    assert description.variants[0] == current
    assert "never read" in description.notes[0]


def test_a_manifest_that_ollama_rewrote_is_not_a_moved_tag(smol, describe):
    current = describe("smol:135m").variants[0]
    blobs = [blob.digest for blob in current.blobs]
    description = describe("smol:135m", stored={stored_name(current.tag): "0" * 64}, blobs=blobs)
    assert (description.moved, description.notes) == ((), ())
