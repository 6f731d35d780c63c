"""A tag that changes in the registry after a host has it."""

import pytest

from tests.integration.support import (
    TAG,
    answer,
    deploy,
    plan,
    refusal,
    spoil_weights,
    sync_models,
    weights_file,
)

OTHER = "smol:135m-instruct-q8_0"


@pytest.fixture(scope="module")
def deployed(module_lab):
    host = module_lab.start_host()
    assert deploy(module_lab, host).rc == 0
    module_lab.server.registry.tag("smol:original", like=TAG)
    return host


def test_an_update_that_fails_verification_keeps_the_working_model(module_lab, deployed):
    spoil_weights(module_lab.server.registry, TAG)

    message = refusal(deploy(module_lab, deployed, ollama_update_models=True))

    assert "failed the known answer test" in message
    assert "rolled back" in message
    assert "Paris" in answer(deployed)


def test_a_moved_tag_is_reported_and_kept_even_by_a_repair(module_lab, deployed):
    module_lab.server.registry.tag(TAG, like=OTHER)
    kept = plan(module_lab, deployed)
    assert "ollama_update_models=true" in kept["report"]
    assert not sync_models(module_lab, deployed, kept)["changed"]

    original = weights_file(module_lab, "smol:original")
    deployed.run(f"mv {original} /tmp/weights")
    repair = sync_models(module_lab, deployed, kept)
    deployed.run(f"mv /tmp/weights {original}")
    assert "ollama_update_models=true" in repair["msg"]
    assert not deployed.exists(weights_file(module_lab, OTHER))


def test_an_update_replaces_a_loaded_model_and_frees_its_weights(module_lab, deployed):
    module_lab.server.registry.tag(TAG, like=OTHER)
    assert "Paris" in answer(deployed)
    assert deploy(module_lab, deployed, ollama_update_models=True).rc == 0
    assert deployed.exists(weights_file(module_lab, OTHER))
    assert not deployed.exists(weights_file(module_lab, "smol:original"))
