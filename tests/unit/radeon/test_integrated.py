"""Ryzen integrated GPUs other than the Strix Halo's, all simulated."""

import pytest

from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment
from tests.unit.radeon.hosts import R780M, R890M, TINY, gpu, host, stopped
from tests.unit.strix_halo.machines import TIMEOUT, refusal, system, tasks


def small(ram_gib, chip=R780M):
    return host(chip | {"gtt_total_bytes": ram_gib * GIB // 2}, ram_bytes=ram_gib * GIB)


@pytest.mark.parametrize(
    ("chip", "name"),
    [
        (R780M, "Radeon 780M"),
        (R890M, "Radeon 890M"),
        (gpu(0xC4, "15bf", GIB, 110003, 8), "Radeon 760M"),
        (gpu(0xC4, "1638", GIB, 90012, 8), "Radeon 1002:1638"),
    ],
)
def test_it_gets_vulkan_without_the_strix_halos_load_limit(chip, name):
    made = deployment(host(chip))
    found = made.platform.hardware

    assert (found.name, found.platform, found.backend) == (name, "ryzen", "vulkan")
    assert (found.unified, found.load_limit, found.usable_bytes) == (True, None, 54 * GIB)
    assert made.environment.public["OLLAMA_IGPU_ENABLE"] == "1"


def test_its_limit_is_raised_and_a_plan_that_needs_that_waits_for_the_reboot():
    found = tasks(small(30), models=["qwen3-coder:30b"])

    assert found.request.options == (f"ttm.pages_limit={22 * GIB // 4096}", TIMEOUT)
    assert "Reboot the host" in found.stop


def test_the_limit_is_never_set_below_the_kernels_own():
    assert tasks(small(15), models=["llama3.2:3b"]).request.options == (TIMEOUT,)


def test_rocm_is_only_for_the_chips_that_ollama_has_and_not_held_to_the_strix_halos_rules():
    made = deployment(host(R890M, system=system("6.14.0-33-generic")), backend="rocm", parallel=2)

    assert (made.plan.parallel, made.environment.public["OLLAMA_IGPU_ENABLE"]) == (2, "1")
    assert "is a gfx1103" in refusal(host(R780M), backend="rocm")


@pytest.mark.parametrize(
    "chip", [TINY, stopped(TINY), stopped(TINY | {"device": "515e"}, "radeon")]
)
def test_one_that_only_drives_a_display_is_passed_over_for_the_cpu(chip):
    made = deployment(host(chip))

    assert (made.platform.kind, made.platform.tasks, made.record.backend) == ("cpu", {}, None)
    assert "too small" in made.platform.notes[-1]


def test_a_tiny_one_is_used_on_request():
    assert deployment(host(TINY), backend="vulkan").platform.hardware.platform == "ryzen"


def test_one_worth_using_is_refused_without_its_driver():
    assert "has not started the GPU" in refusal(host(stopped(R780M)))
