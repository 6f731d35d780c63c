"""A Radeon GPU beside another kind, and hosts that were deployed before. All are simulated."""

import pytest

from tests.unit.deploy.builders import deployment, survey
from tests.unit.deploy.test_platform_choice import NVIDIA_CARD, SMALL, record_of, smi
from tests.unit.radeon.hosts import R780M, RX_6700_XT, TINY, host, stopped, xtx
from tests.unit.strix_halo.machines import BIG, refusal, tuned

NVIDIA = survey(gpus=[NVIDIA_CARD], nvidia=smi("rtx-3090"))


def platform(found, **variables):
    return deployment(found, **variables).platform.hardware.platform


def as_before(found):
    """Earlier releases saw these GPUs only as PCI devices."""
    return found.replace(radeon=())


@pytest.mark.parametrize(
    ("found", "variables"),
    [
        (host(TINY, beside=NVIDIA), {}),
        (host(R780M, beside=NVIDIA), {"models": ["qwen3-coder:30b"], "priority": "quality"}),
        (host(xtx(), beside=NVIDIA), {"gpus": [0]}),
        (host(xtx(), R780M), {"backend": "cpu"}),
    ],
)
def test_these_hosts_get_the_same_files_and_notes_as_before(found, variables):
    now, before = deployment(found, **variables), deployment(as_before(found), **variables)

    assert (now.record, now.rendered({})) == (before.record, before.rendered({}))
    assert now.notes == before.notes


@pytest.mark.parametrize("card", [xtx(), stopped(xtx())])
@pytest.mark.parametrize("beside", [NVIDIA, tuned()])
@pytest.mark.parametrize("variables", [SMALL, SMALL | {"gpus": [0]}])
def test_a_deployed_gpu_is_kept_beside_a_radeon_card(card, beside, variables):
    record = record_of(as_before(host(card, beside=beside)), **variables)

    assert record_of(host(card, beside=beside, record=record), **variables) == record


def test_of_a_card_and_a_strix_halo_the_better_plan_wins_and_an_address_overrules_it():
    both = host(xtx(), beside=tuned())

    assert (platform(both, **SMALL), platform(both, **BIG)) == ("radeon", "strix-halo")
    assert "ollama_gpus: 0000:c5:00.0 chooses it" in deployment(both, **SMALL).platform.notes[-1]
    assert platform(both, **SMALL, gpus="0000:c5:00.0") == "strix-halo"
    assert "does not fit" in refusal(both, models=["llama3.3:70b"], gpus="03:00.0")


def test_rocm_on_a_strix_halo_is_hidden_from_a_card():
    made = deployment(host(xtx(), beside=tuned()), backend="rocm", gpus="c5:00.0")

    assert made.environment.public["ROCR_VISIBLE_DEVICES"] == "1"


@pytest.mark.parametrize("variables", [{"backend": "vulkan"}, {"gpus": "c4:00.0"}])
def test_an_integrated_gpu_beside_an_nvidia_card_is_used_on_request(variables):
    made = deployment(host(R780M, beside=NVIDIA), **variables)

    assert made.platform.hardware.platform == "ryzen"
    assert "*nvidia*" in made.environment.public["VK_LOADER_DRIVERS_DISABLE"]


def test_of_two_vendors_cards_the_one_that_fits_is_used():
    assert platform(host(RX_6700_XT, beside=NVIDIA), models=["qwen3:32b"]) == "nvidia"


@pytest.mark.parametrize("integrated", [TINY, R780M])
@pytest.mark.parametrize("variables", [{}, {"backend": "vulkan"}])
@pytest.mark.parametrize(
    "past",
    [
        {"record": record_of(NVIDIA)},
        {"record": record_of(host(xtx()))},
        {"gpu_history": {"configured": True}},
    ],
)
def test_a_lost_card_is_not_replaced_by_the_integrated_gpu_without_consent(
    integrated, variables, past
):
    assert "deployed on a card, and shows none" in refusal(host(integrated, **past), **variables)

    consented = record_of(host(integrated, **past), gpus=integrated["address"])
    assert platform(host(integrated, record=consented), backend="vulkan") == "ryzen"


def test_only_the_new_platforms_are_named_in_the_record():
    assert record_of(host(xtx()))["platform"] == "radeon"
    assert not any("platform" in record_of(found) for found in (NVIDIA, tuned(), survey()))
