import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.units import MIB
from tests.lab.nvidia.smi import card
from tests.unit.deploy.builders import deployment, hand_set

VISIBLE = "CUDA_VISIBLE_DEVICES"
THREE = (card("l4", 0), card("l40s", 1), card("l40s", 2))
UUIDS = [found["uuid"] for found in THREE]
SLICED = card("h100", changes={"mig.mode.current": "Enabled", "slices": ["3g.40gb", "1g.10gb"]})


def test_every_card_is_used_and_none_is_named_by_default(gpu_host):
    decided = deployment(gpu_host(*THREE))
    assert decided.platform.hardware.name == "NVIDIA L4 + 2 x NVIDIA L40S"
    assert VISIBLE not in decided.environment.public


@pytest.mark.parametrize("gpus", [[1, 2], "1,2", [UUIDS[1], "2", 2], [UUIDS[1][:12].upper(), 2]])
def test_a_selection_is_sized_and_written_as_uuids(gpu_host, gpus):
    decided = deployment(gpu_host(*THREE), gpus=gpus, spread=True)
    assert decided.platform.hardware.usable_bytes == 2 * 45460 * MIB
    assert decided.environment.public[VISIBLE] == f"{UUIDS[1]},{UUIDS[2]}"
    assert decided.environment.public["OLLAMA_SCHED_SPREAD"] == "1"
    assert decided.environment.public["OLLAMA_VULKAN"] == "0"


def test_a_lone_zero_selects_the_first_card(gpu_host):
    assert deployment(gpu_host(*THREE), gpus=0).environment.public[VISIBLE] == UUIDS[0]


@pytest.mark.parametrize("name", [3, -1, "GPU-ffffffff", "GPU-", "l40s"])
def test_a_card_that_is_not_there_is_refused_with_those_that_are(gpu_host, name):
    with pytest.raises(DeployError, match=f"(?s)ollama_gpus names '{name}'.*2: NVIDIA L40S, GPU-"):
        deployment(gpu_host(*THREE), gpus=[name])


def test_a_hand_set_selection_is_sized_for_and_left_in_place(gpu_host):
    decided = deployment(gpu_host(*THREE, assignments=hand_set(**{VISIBLE: UUIDS[0]})))
    assert decided.platform.hardware.name == "NVIDIA L4"
    assert VISIBLE not in (*decided.environment.public, *decided.environment.unset)


@pytest.mark.parametrize(("gpus", "written"), [(None, UUIDS[1:2]), (2, UUIDS[2:]), ("all", UUIDS)])
def test_an_ambiguous_or_overridden_one_is_replaced_openly(gpu_host, gpus, written):
    decided = deployment(gpu_host(*THREE, assignments=hand_set(**{VISIBLE: "1"})), gpus=gpus)
    assert decided.environment.public[VISIBLE] == ",".join(written)
    assert any(note.startswith(f"Replaces {VISIBLE}=1") for note in decided.notes)


@pytest.mark.parametrize("value", ["-1", "", "GPU-REPLACE-WITH-A-UUID"])
def test_a_hand_set_value_that_hides_every_card_is_refused(gpu_host, value):
    with pytest.raises(DeployError, match=r"override.conf names .* setting ollama_gpus"):
        deployment(gpu_host(*THREE, assignments=hand_set(**{VISIBLE: value})))


def test_a_card_in_mig_mode_is_not_sized_as_a_whole_card(gpu_host):
    with pytest.raises(DeployError, match=r"MIG mode \(slices: 3g.40gb, 1g.10gb\).*-i 0 -mig 0"):
        deployment(gpu_host(SLICED))


def test_mig_is_recognised_from_inside_a_container(gpu_host):
    with pytest.raises(DeployError, match="MIG mode"):
        deployment(gpu_host(card("h100", changes={"memory.total": "[Insufficient Permissions]"})))


def test_an_unusable_card_beside_a_good_one_is_left_out_unless_asked_for(gpu_host):
    host = gpu_host(card("t4", changes={"name": "Tesla K80", "compute_cap": "3.7"}), THREE[1])

    decided = deployment(host)

    assert decided.environment.public[VISIBLE] == UUIDS[1]
    assert any("Not used: GPU 0 (Tesla K80)" in note for note in decided.notes)
    with pytest.raises(DeployError, match=r"compute capability 3\.7, and Ollama needs 5\.0"):
        deployment(host, gpus=0)


def test_a_card_that_fell_off_the_bus_does_not_hide_the_rest(gpu_host):
    lost = {"status": 15, "complaint": "Unable to determine the device handle for GPU1: Unknown"}
    decided = deployment(gpu_host(card("l40s"), state=lost))
    assert decided.platform.hardware.name == "NVIDIA L40S"
    assert any("Unable to determine" in note for note in decided.notes)


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ({"fabric.state": "In Progress"}, {}),
        ({"fabric.state": "Not Started"}, {}),
        ({"fabric.state": "Completed", "fabric.status": "Insufficient Resources"}, {}),
        ({}, {"switches": 6}),
    ],
)
def test_a_working_nvidia_smi_with_no_fabric_is_refused(gpu_host, changes, facts):
    """ollama/ollama issue 12136: Fabric Manager no longer matched the driver."""
    with pytest.raises(DeployError, match=r"802.*Fabric Manager.*580\.159\.03.*provider"):
        deployment(gpu_host(card("h100", changes=changes), facts=facts))


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ({"fabric.state": "Completed"}, {}),
        ({"fabric.state": "Completed", "fabric.status": "Success"}, {"switches": 4}),
        ({"fabric.state": "[N/A]"}, {"switches": 6, "fabric_manager_runs": True}),
    ],
)
def test_a_ready_fabric_passes(gpu_host, changes, facts):
    assert deployment(gpu_host(card("h100", changes=changes), facts=facts)).plan.fits
