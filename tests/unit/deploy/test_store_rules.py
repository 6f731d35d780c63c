"""Pruning, changes of release and conversions, on simulated surveys."""

import pytest

from ollama_deploy.deploy.deployment import decide
from ollama_deploy.deploy.removal import plan_removal
from ollama_deploy.errors import DeployError
from ollama_deploy.models.description import Blob
from ollama_deploy.sizing.engines import Engine
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import (
    STORE,
    deployment,
    description,
    hand_set,
    settings,
    store,
    survey,
)

LIBRARY = "registry.ollama.ai/library"
NEW_STORE = {"folders_in_use": ["blobs", "manifests-v2"]}


def host(version, running=True, by_hand=None, **facts):
    return survey(
        release={"binary": "/usr/local/bin/ollama", "version": version},
        server={"version": version if running else None},
        stores={STORE: store(**facts)},
        assignments=hand_set(**by_hand or {}),
    )


def no_prune(*arguments, **variables):
    return deployment(*arguments, **variables).environment.public["OLLAMA_NOPRUNE"]


def test_pruning_changes_nothing_in_the_service():
    new = host("0.40.16", **NEW_STORE)
    pruned = deployment(new, prune_models=True)
    assert (pruned.pruning.reclaim, pruned.record) == (True, deployment(new).record)
    assert no_prune(new, prune_models=True) == "1"


def test_a_release_that_spares_no_new_file_reclaims_nothing():
    assert not deployment(host("0.20.7"), prune_models=True).pruning.reclaim


@pytest.mark.parametrize(
    ("installed", "wanted", "facts"),
    [
        ("0.24.0", "0.24.0", NEW_STORE),
        ("0.40.16", "0.35.1", NEW_STORE),
        ("0.24.0", "0.24.0", {"first_listed_by": {f"{LIBRARY}/mine:latest": "0.40.0"}}),
        ("0.52.0", "0.40.16", {"first_listed_by": {f"{LIBRARY}/mine:latest": "0.52.0"}}),
    ],
)
def test_a_release_that_may_not_see_a_name_never_prunes(installed, wanted, facts):
    decided = deployment(host(installed, **facts), version=wanted, prune_models=True)
    assert (decided.pruning.sees_every_name, decided.pruning.reclaim) == (False, False)
    assert any("is pruned until an upgrade" in note for note in decided.notes)


def test_nor_does_it_when_that_is_set_by_hand_or_in_the_environment():
    careless = host("0.24.0", by_hand={"OLLAMA_NOPRUNE": "false"}, **NEW_STORE)
    assert no_prune(careless) == "1"
    # A reboot before the new release is installed would start the old one.
    assert no_prune(careless, version="0.40.16") == "1"
    with pytest.raises(DeployError, match=r"0\.24\.0 cannot see.*Remove that line"):
        deployment(host("0.24.0", **NEW_STORE), environment={"OLLAMA_NOPRUNE": "off"})


def test_nor_after_it_is_handed_back():
    assert plan_removal(host("0.24.0", **NEW_STORE), settings()).leave_stopped
    assert not plan_removal(host("0.40.16", **NEW_STORE), settings()).leave_stopped
    careful = host("0.24.0", by_hand={"OLLAMA_NOPRUNE": "1"}, **NEW_STORE)
    assert not plan_removal(careful, settings()).leave_stopped


def test_a_downgrade_names_the_users_newer_models_and_no_others():
    releases = {"mine:latest": "0.40.16", "older:latest": "0.24.0", "ours:latest": "0.40.16"}
    releases[f"llamacpp:{'a' * 64}"] = "0.40.16"
    first = {f"{LIBRARY}/{name}": release for name, release in releases.items()}
    new = host("0.40.16", first_listed_by=first, listed=[f"{LIBRARY}/ours:latest"], **NEW_STORE)
    [note] = deployment(new, version="0.24.0").pruning.notes
    assert "0.24.0 may not see these models of a newer release: mine:latest." in note
    assert deployment(new, version="0.40.3").pruning.notes == ()


def test_names_are_saved_ahead_only_for_an_upgrade():
    assert len(deployment(host("0.24.0"), version="0.40.16").names_to_save) == 2
    assert deployment(host("0.40.16"), version="0.24.0").names_to_save == ()


@pytest.mark.parametrize(
    ("name", "changes", "version", "is_converted"),
    [
        ("gemma3:27b", {}, "0.40.2", True),
        ("gemma3:27b", {}, "0.40.1", False),
        ("gemma3:27b", {"runner": "llamacpp"}, "0.40.16", False),
        ("gemma3:27b", {"tag": "hf.co/user/gemma:Q4_K_M"}, "0.40.16", False),
        ("qwen3:8b", {}, "0.40.16", False),
    ],
)
def test_only_a_file_that_may_be_of_the_old_format_is_converted(
    name, changes, version, is_converted
):
    variant = description(name).variants[0].model_copy(update=changes)
    size_bytes = Engine(ollama_version=version).converted_bytes(variant)
    assert size_bytes == variant.file_bytes * is_converted


def test_the_converted_copy_is_budgeted_for_a_download_and_not_for_a_stored_model():
    found = description("gemma3:27b")
    weights = Blob(digest=f"sha256:{'a' * 64}", size_bytes=found.variants[0].file_bytes)
    variant = found.variants[0].model_copy(update={"blobs": (weights,)})
    found = found.model_copy(update={"variants": (variant,)})

    def decided(version="0.40.16", **facts):
        return decide(host(version, **facts), settings(models=["gemma3:27b"]), [found])

    assert decided("0.33.0", free_bytes=25 * GIB).plan.fits
    with pytest.raises(DeployError, match=r"(?s)not the disk.*may convert gemma3:27b"):
        decided(free_bytes=25 * GIB)
    assert "keeps both copies" in decided(free_bytes=40 * GIB).notes[0]
    assert decided(free_bytes=3 * GIB, blobs=[weights.digest]).plan.fits
