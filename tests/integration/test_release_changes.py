"""A store with a model of the user's own, through upgrades, a downgrade and pruning.

With OLLAMA_LAB_RELEASE at 0.40 or later, these cross a change of the store's layout.
"""

import hashlib

import pytest
from packaging.version import Version

from tests.integration.support import (
    SERVED,
    STORE,
    TAG,
    answer,
    deploy,
    refusal,
    server_pid,
    spoil_weights,
    stored_names,
    weights_file,
    weights_sent_to,
)
from tests.lab import CURRENT_VERSION, PREVIOUS_VERSION
from tests.lab.assets.releases import BASE_VERSION

OWN = "smol:135m-instruct-q8_0"
OLD, NEW = {"ollama_version": PREVIOUS_VERSION}, {"ollama_version": CURRENT_VERSION}
LARGER = {"ollama_models": [{"name": TAG, "context": 4096}]}
CROSSES_LAYOUTS = Version(PREVIOUS_VERSION) < Version("0.40") <= Version(CURRENT_VERSION)
GARBAGE = f"{STORE}/blobs/sha256-{hashlib.sha256().hexdigest()}"  # sound, and empty
# Ollama prunes only what is over an hour old.
AGE_THE_STORE = f"touch {GARBAGE}; touch -d '2 days ago' {STORE}/blobs/*"


def make_own_model(lab, host, name, source):
    """Its weights have no other name, so they are lost if this one is overlooked."""
    source = lab.server.model_name(source)
    host.api("/api/pull", {"model": source, "insecure": True})
    host.api("/api/create", {"model": name, "from": source, "system": "Be brief."})
    host.run(f"ollama rm {source}")


def digests(host):
    return {row["name"]: row["digest"] for row in host.api("/api/tags")["models"]}


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host()
    assert deploy(module_lab, host, **OLD).rc == 0
    make_own_model(module_lab, host, "mine", OWN)
    return host


def test_an_upgrade_that_fails_after_replacing_names_puts_them_back(module_lab, server):
    registry, before = module_lab.server.registry, digests(server)
    registry.tag("smol:original", like=TAG)
    spoil_weights(registry, TAG)

    failed = deploy(module_lab, server, ollama_update_models=True, **NEW, **LARGER)

    registry.tag(TAG, like="smol:original")
    assert "failed the known answer test" in refusal(failed)
    assert f"rolled back: Ollama {PREVIOUS_VERSION} is running" in refusal(failed)
    assert digests(server) == before
    assert ["Paris" in answer(server, name) for name in (SERVED, "mine")] == [True, True]


def test_an_upgrade_downloads_nothing_and_leaves_no_other_names(module_lab, server):
    before = stored_names(server)
    module_lab.server.requests.clear()
    assert deploy(module_lab, server, **NEW, **LARGER).rc == 0
    assert (stored_names(server), weights_sent_to(module_lab, server)) == (before, 0)


def test_pruning_lets_ollama_reclaim_garbage_and_nothing_else(module_lab, server):
    make_own_model(module_lab, server, "newer", "minilm")
    server.run(AGE_THE_STORE, user="ollama")
    abandoned, paused = (f"{STORE}/blobs/sha256-{digit * 64}-partial" for digit in "12")
    server.run(f"touch -d '2 days ago' {abandoned}; touch -d '2 hours ago' {paused}")
    pid = server_pid(server)

    assert deploy(module_lab, server, ollama_prune_models=True, **NEW, **LARGER).rc == 0

    assert list(map(server.exists, (GARBAGE, abandoned, paused))) == [False, False, True]
    assert server.run("pgrep --full '[o]llama serve'").stdout.split() == [str(pid)]
    assert "Paris" in answer(server, "mine")
    assert server.api("/api/embed", {"model": "newer", "input": "Hello"})["embeddings"]
    assert deploy(module_lab, server, ollama_prune_models=True, **NEW, **LARGER).changed == 0


def test_a_downgrade_serves_the_same_names_and_loses_no_weights(module_lab, server):
    server.run(AGE_THE_STORE, user="ollama")
    module_lab.server.requests.clear()

    run = deploy(module_lab, server, ollama_prune_models=True, **OLD, **LARGER)

    assert (run.rc, weights_sent_to(module_lab, server)) == (0, 0)
    assert ["Paris" in answer(server, name) for name in (SERVED, "mine")] == [True, True]
    assert server.run(f"test -e {weights_file(module_lab, 'minilm')}").returncode == 0
    is_named = "a newer release: newer:latest." in " ".join(run.output.split())
    is_hidden = "newer:latest" not in stored_names(server)
    is_unpruned = "No model or stored file is pruned" in run.output
    assert [is_named, is_hidden, is_unpruned] == [CROSSES_LAYOUTS] * 3
    assert deploy(module_lab, server, ollama_prune_models=True, **OLD, **LARGER).changed == 0


def test_the_next_upgrade_shows_every_model_again(module_lab, server):
    assert deploy(module_lab, server, **NEW).rc == 0
    assert server.api("/api/embed", {"model": "newer", "input": "Hello"})["embeddings"]
    source = module_lab.server.model_name(TAG)
    assert stored_names(server) == {"mine:latest", "newer:latest", SERVED, source}


def test_an_update_under_the_old_release_outlasts_an_upgrade(module_lab, server):
    registry = module_lab.server.registry
    moving = {"ollama_models": [{"name": "moving", "context": 2048}]}
    registry.tag("moving", like=TAG)
    for release in (NEW, OLD):
        assert deploy(module_lab, server, **moving, **release).rc == 0
    registry.tag("moving", like=OWN)
    assert deploy(module_lab, server, ollama_update_models=True, **moving, **OLD).rc == 0

    assert deploy(module_lab, server, **moving, **NEW).rc == 0

    shown = server.api("/api/show", {"model": "moving-fit"})
    assert shown["details"]["quantization_level"] == "Q8_0"


def test_a_failed_upgrade_of_a_server_set_up_by_hand_loses_nothing_later(lab, host):
    host.install_ollama(lab.server.install_script_url, PREVIOUS_VERSION)
    spoil_weights(lab.server.registry, TAG)

    message = refusal(deploy(lab, host, **NEW))

    assert "rolled back" in message
    assert (f"does not see {lab.server.model_name(TAG)}" in message) == CROSSES_LAYOUTS
    host.run(f"{AGE_THE_STORE}; systemctl restart ollama")
    host.wait_for_ollama()
    assert host.run(f"test -e {weights_file(lab)}", check=False).returncode == 0


def test_a_release_that_cannot_see_a_name_deletes_none_of_its_files(module_lab, server):
    """The newer release's name is simulated, and shares its weights with a model that we drop."""
    old = {"ollama_version": BASE_VERSION}
    assert deploy(module_lab, server, **old).rc == 0
    hidden = f"{STORE}/manifests-v2/ollama.com/library/hidden"
    server.run(f"mkdir -p {hidden}; touch {hidden}/latest; {AGE_THE_STORE}", user="ollama")

    run = deploy(module_lab, server, ollama_models=["minilm"], ollama_prune_models=True, **old)

    assert run.rc == 0
    assert "No model or stored file is pruned" in run.output
    assert server.exists(GARBAGE)
    assert "Paris" in answer(server)
