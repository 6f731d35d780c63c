"""Radeon cards, all simulated."""

import pytest

from ollama_deploy.platforms import is_planned
from ollama_deploy.units import GIB, MIB
from tests.unit.deploy.builders import deployment, hand_set
from tests.unit.radeon.hosts import R780M, R890M, RX_6700_XT, TINY, host, stopped, xtx
from tests.unit.strix_halo.machines import LLVMPIPE, refusal

TWO = host(xtx(3), xtx(6), TINY)


def hardware(found, **variables):
    return deployment(found, **variables).platform.hardware


def variables_of(found, **variables):
    return deployment(found, **variables).environment.public


def test_a_card_gets_vulkan_and_no_boot_option():
    made = deployment(host(xtx(), packages={}))
    found = made.platform.hardware

    assert (found.name, found.backend, found.platform) == ("Radeon RX 7900 XTX", "vulkan", "radeon")
    assert (found.usable_bytes, found.unified, found.load_limit) == (24560 * MIB, False, None)
    assert made.platform.packages == ("mesa-vulkan-drivers", "vulkan-tools")
    assert (made.platform.groups, made.platform.tasks) == (("render", "video"), {})
    assert "MESA_VK_DEVICE_SELECT" not in made.environment.public


def test_a_card_of_no_known_name_is_deployed_to_with_no_speed():
    made = deployment(host(xtx() | {"device": "75f0"}))

    assert made.platform.hardware.name == "Radeon 1002:75f0"
    assert made.plan.models[0].tokens_per_second is None


@pytest.mark.parametrize("integrated", [TINY, R780M])
@pytest.mark.parametrize("method", ["script", "docker"])
def test_the_integrated_gpu_beside_a_card_is_hidden(integrated, method):
    made = deployment(host(xtx(), integrated), install_method=method)

    assert len(made.platform.hardware.gpus) == 1
    assert made.environment.public["OLLAMA_IGPU_ENABLE"] == "0"
    assert made.environment.public["MESA_VK_DEVICE_SELECT"] == "1002:744c!"
    assert f"at {integrated['address']} is not used" in made.platform.notes[-1]


def test_a_container_gets_the_devices_and_the_host_no_mesa():
    vulkan, rocm = (
        deployment(host(xtx(), packages={}), install_method="docker", backend=backend)
        for backend in ("auto", "rocm")
    )

    assert vulkan.platform.packages == ()
    assert vulkan.platform.compose_lines == ("devices:", "  - /dev/dri")
    assert "  - /dev/kfd" in rocm.platform.compose_lines
    assert rocm.installation.image.endswith("-rocm")


def test_several_cards_are_all_used():
    made = deployment(TWO, models=["llama3.3:70b"])

    assert made.platform.hardware.name == "2 x Radeon RX 7900 XTX"
    assert made.environment.public["OLLAMA_IGPU_ENABLE"] == "0"
    assert "MESA_VK_DEVICE_SELECT" not in made.environment.public


def test_an_old_release_may_not_spread_a_model_onto_the_integrated_gpu():
    old = {"version": "0.24.0", "spread": True}

    assert "over the integrated GPU too" in refusal(TWO, **old)
    assert deployment(host(xtx(3), xtx(6)), **old).plan.spread
    assert deployment(TWO, spread=True).plan.spread


@pytest.mark.parametrize("named", [1, "1", "06:00.0", ["0000:06:00.0"], 360.0])
def test_one_of_two_alike_is_chosen_by_its_address(named):
    found = variables_of(TWO, gpus=named)

    assert found["DRI_PRIME"] == "pci-0000_06_00_0"
    assert found["MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE"] == "1"


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("7", "0: Radeon RX 7900 XTX at 0000:03:00.0"),
        ("0,1", "only to one or to all"),
        ("0, 12:00.0", "only one kind"),
    ],
)
def test_a_choice_that_cannot_be_kept_is_refused(named, message):
    assert message in refusal(host(xtx(3), xtx(6), xtx(9), TINY), gpus=named)


def test_a_selection_by_hand_is_replaced_or_refused():
    by_hand = hand_set(GGML_VK_VISIBLE_DEVICES="1")
    name = "GGML_VK_VISIBLE_DEVICES"

    assert variables_of(host(xtx(), TINY, assignments=by_hand))[name] == "0"
    assert "name them in ollama_gpus" in refusal(host(xtx(3), xtx(6), assignments=by_hand))
    assert "ollama_environment sets" in refusal(host(xtx(), TINY), environment={name: "1"})


def test_rocm_is_held_to_the_cards_and_has_slots():
    found = host(xtx(3, unique_id=0xABC), xtx(6), xtx(9), TINY)
    made = deployment(found, backend="rocm", gpus="0 2", parallel=2)

    assert made.environment.public["ROCR_VISIBLE_DEVICES"] == "GPU-0000000000000abc,2"
    assert made.environment.public["OLLAMA_IGPU_ENABLE"] == "0"
    assert made.plan.parallel == 2
    assert variables_of(found, backend="rocm", version="0.30.0")["OLLAMA_IGPU_ENABLE"] == "0"


def test_rocm_is_refused_for_a_chip_that_ollama_lacks_unless_it_is_overridden():
    found, name = host(RX_6700_XT), "HSA_OVERRIDE_GFX_VERSION"

    assert "is a gfx1031" in refusal(found, backend="rocm")
    assert hardware(found, backend="rocm", environment={name: "10.3.0"}).backend == "rocm"
    assert f"gfx1032 by {name}" in refusal(found, backend="rocm", environment={name: "10.3.2"})
    assert hardware(found).backend == "vulkan"


@pytest.mark.parametrize(
    ("used", "by_pid", "loaded", "held"),
    [(2, {}, 0, 2), (20, {7: 18, 8: 2}, 17, 2), (20, {}, 17, 2.25)],
)
def test_a_desktops_memory_is_held_but_not_our_own(used, by_pid, loaded, held):
    card = xtx(vram_used_bytes=used * GIB, vram_by_pid={p: n * GIB for p, n in by_pid.items()})
    server = {"pids": [7], "loaded": [{"size_vram": loaded * GIB}] * bool(loaded)}
    made = deployment(host(card, server=server))

    assert made.platform.hardware.gpus[0].held_bytes == held * GIB
    assert made.record.inputs == deployment(host(xtx())).record.inputs


@pytest.mark.parametrize(
    ("driver", "cause"),
    [("radeon", "older radeon driver"), ("vfio-pci", "vfio-pci driver has it"), ("", "firmware")],
)
def test_a_card_without_amdgpu_is_refused_or_passed_over(driver, cause):
    old = stopped(RX_6700_XT, driver)
    said = refusal(host(old, R780M))

    assert cause in said
    assert "set ollama_gpus: 0000:c4:00.0" in said
    assert "ollama_backend: cpu" in said
    assert cause in deployment(host(xtx(), old)).platform.notes[-1]
    assert cause in refusal(host(xtx(), old), gpus=1)


def test_a_card_that_radv_does_not_list_is_refused():
    assert "lists only llvmpipe" in refusal(host(xtx(vulkan=LLVMPIPE)))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", {"card"}),
        ("AMD Radeon Graphics (RADV GFX1201)", {"card"}),
        ("AMD Radeon RX 7900M (RADV NAVI31)", {"card"}),
        ("Radeon RX 7900 XTX, gfx1100", {"card"}),
        ("AMD Radeon Graphics (RADV RAPHAEL_MENDOCINO)", {"integrated"}),
        ("AMD Ryzen 9 9950X3D Radeon Graphics (RADV RAPHAEL_MENDOCINO)", {"integrated"}),
        ("AMD Radeon 780M (RADV GFX1103_R1)", {"integrated"}),
        ("AMD Radeon Graphics (RADV GFX1150)", {"integrated"}),
        ("AMD Radeon Graphics, gfx1036", {"integrated"}),
        ("Intel(R) UHD Graphics 770", set()),
        ("NVIDIA GeForce RTX 4090", set()),
    ],
)
def test_a_logged_device_is_told_from_the_other_kind(name, kinds):
    machines = {"card": hardware(host(xtx())), "integrated": hardware(host(R890M))}

    assert {kind for kind, machine in machines.items() if is_planned(name, machine)} == kinds
