"""Weights are told by their digest, in a loopback registry, on the controller or in a store."""

import shutil

import pytest

from tests.unit.agreement.fleet import deployed, host, run
from tests.unit.deploy.builders import STORE
from tests.unit.models.ggufs import weights_of, write_gguf
from tests.unit.models.test_local_models import holding, shown

PINNED = "smol:135m-instruct-q8_0"


@pytest.fixture
def serving(smol):
    def serving(name="ours", **options):
        model = {"name": name, "serve_as": "chat", **options}
        return host(16, model, describe=None, registry=smol.url)

    return serving


def test_one_file_under_two_tags_agrees(serving):
    first, second = serving("smol:135m", quant="q4_K_M"), serving("smol:135m-instruct-q4_K_M")
    run(first=first, second=second)
    assert first.weights == second.weights
    assert first.planned["models"][0]["tag"] != second.planned["models"][0]["tag"]


def test_a_source_lets_a_host_follow(serving, smol):
    smol.push("other:q6_K", weights_of("chat", "Q6_K"))
    follower = serving("smol:135m", sources=["other:q6_K"])
    run(follower=follower, pinned=serving("other:q6_K"))
    assert follower.quants == ["Q6_K"]


@pytest.mark.parametrize("name", [PINNED, "smol:135m"])
@pytest.mark.parametrize("was_read", [True, False])
@pytest.mark.parametrize("is_absent", [True, False])
def test_a_tag_that_has_moved_needs_an_update(serving, smol, cache_home, name, was_read, is_absent):
    old, twin, new = serving(name), serving(name), serving(name)
    deployed(old=old, twin=twin)
    roster = deployed(old=serving(name))
    smol.push(PINNED, weights_of("retrained", "Q8_0"))
    if not was_read:
        shutil.rmtree(cache_home)
    present = {} if is_absent else {"old": old}

    run(roster, twin=twin, **present)
    assert twin.refusal is None, "two copies of the old file agree"

    run(roster, new=new, **present)
    assert "has changed in its registry" in new.refusal
    assert "-e ollama_update_models=true" in new.refusal

    for each in (old, new):
        each.variables["ollama_update_models"] = True
    run(roster, old=old, new=new)
    assert old.weights == new.weights != roster["old"].weights


def test_own_files_agree_by_their_content(serving, tmp_path):
    path = write_gguf(tmp_path / "ours.gguf")
    copy = shutil.copy(path, tmp_path / "copy.gguf")
    other = write_gguf(tmp_path / "other.gguf", keys={"general.name": "Other"})
    first, second, keeper = serving(file=str(path)), serving(file=str(copy)), serving(stored=True)
    keeper.survey["stores"][STORE] |= holding(shown(path))
    run(first=first, second=second, keeper=keeper)
    assert first.weights == second.weights == keeper.weights

    run(keeper=keeper, second=serving(file=str(other)))
    assert keeper.refusal.startswith("chat would be made from different files.")


def test_a_stored_model_with_an_adapter_is_another_model(serving, tmp_path):
    plain, adapted = serving(stored=True), serving(stored=True)
    model = shown(write_gguf(tmp_path / "ours.gguf"))
    adapter = {"digest": f"sha256:{'a' * 64}", "size_bytes": 1, "command": "ADAPTER"}
    plain.survey["stores"][STORE] |= holding(model)
    adapted.survey["stores"][STORE] |= holding(model | {"files": [*model["files"], adapter]})
    run(plain=plain, adapted=adapted)
    assert "differ in its projector or adapter" in plain.refusal
