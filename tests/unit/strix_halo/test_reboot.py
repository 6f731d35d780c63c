"""When a run reboots, stops or goes on."""

import pytest

from ollama_deploy.units import GIB
from tests.unit.deploy.builders import deployment
from tests.unit.strix_halo.machines import (
    BIG,
    LIMIT,
    TIMEOUT,
    Tasks,
    asked,
    notes,
    refusal,
    strix,
    system,
    tasks,
    tuned,
)

HWE = "linux-generic-hwe-24.04"
NOBLE = system("6.8.0-60-generic", "24.04")
NO_DRIVER = {"gtt_total_bytes": None, "vram_total_bytes": None, "has_kfd": False, "vulkan": ""}


def test_a_tuned_host_has_nothing_to_do():
    assert tasks(tuned(), allow_reboot=True, **BIG) == Tasks()
    assert notes(tuned(), **BIG) == ""


def test_a_reboot_needs_consent():
    assert not tasks(strix(), **BIG).reboot
    assert tasks(strix(), allow_reboot=True, **BIG).reboot


def test_a_plan_that_fits_already_goes_on():
    assert tasks(strix()).stop is None
    assert "fits meanwhile" in notes(strix())


def test_a_smaller_plan_is_no_substitute():
    wish = {"models": ["llama3.3:70b"], "min_speed": 0}
    now = deployment(strix(), gtt_size="62GiB", **wish).plan.models[0]
    then = deployment(strix(), **wish).plan.models[0]

    assert now.total_bytes < 62 * GIB < then.total_bytes
    assert tasks(strix(), **wish).stop


def test_a_second_run_before_the_reboot_only_repeats_the_instruction():
    found = tasks(strix(boot=asked(LIMIT, TIMEOUT, rebooted=False)), **BIG)

    assert found.request is None
    assert found.stop.startswith("Reboot the host, then run the same command again.")


@pytest.mark.parametrize(
    ("command_line", "cause"), [([], "/proc/cmdline lacks"), ([LIMIT], "something overrides it")]
)
def test_a_reboot_that_did_not_help_is_not_repeated(command_line, cause):
    host = strix(boot=asked(LIMIT, TIMEOUT, command_line=command_line))

    said = refusal(host, allow_reboot=True, **BIG)

    assert "did not take effect" in said
    assert cause in said
    assert not tasks(host, allow_reboot=True).reboot
    assert "did not take effect" in notes(host, allow_reboot=True)


def test_the_way_out_that_it_names_works():
    host = strix(boot=asked(LIMIT, TIMEOUT, command_line=[TIMEOUT]))
    size = refusal(host, **BIG).rpartition("ollama_gtt_size: ")[2].rstrip(".")

    found = tasks(host, gtt_size=size, models=["llama3.3:70b"], allow_reboot=True)

    assert (found.reboot, found.stop) == (False, None)


def test_a_carve_out_that_the_firmware_ignored_is_not_asked_for_again():
    carved = {"vram_total_bytes": 96 * GIB, "carve_out_options": "0: Minimum (512 MB)\n"}
    wanted = {"uma_carve_out": "minimum", "allow_reboot": True, "backend": "rocm", **BIG}
    options = tasks(strix(30 * GIB, amd=carved), **wanted).request.options
    host = strix(30 * GIB, amd=carved, boot=asked(*options, carve_out=0))

    assert "It is still 96.0 GiB" in refusal(host, **wanted)


def test_without_grub_the_option_is_the_users_to_add():
    host = strix(boot={"has_grub": False})

    assert f"Add {LIMIT} to the kernel's command line" in refusal(host, allow_reboot=True, **BIG)
    assert (tasks(host).request, tasks(host, allow_reboot=True).reboot) == (None, False)


def test_the_iommu_is_turned_off_only_on_request():
    assert tasks(strix()).request.options == (LIMIT, TIMEOUT)
    found = tasks(tuned(), iommu_off=True, allow_reboot=True)
    assert (found.request.options, found.reboot) == ((LIMIT, "amd_iommu=off", TIMEOUT), True)


def test_the_hwe_kernel_is_installed_only_on_request():
    host = tuned(system=NOBLE)

    assert tasks(host).packages == ()
    assert tasks(host, install_hwe_kernel=True).packages == (f"{HWE}>=6.17.0-19",)


@pytest.mark.parametrize(("installed", "wanted"), [("14.14~24.04.1", 1), ("19.19~24.04.2", 0)])
def test_an_old_hwe_package_is_upgraded(installed, wanted):
    host = strix(system=NOBLE, packages={HWE: f"6.17.0-{installed}"})

    assert len(tasks(host, install_hwe_kernel=True, backend="rocm").packages) == wanted


def test_even_a_small_model_waits_for_a_kernel_that_it_needs():
    assert tasks(tuned(system=NOBLE), install_hwe_kernel=True).stop is None
    assert HWE in tasks(tuned(system=NOBLE), install_hwe_kernel=True, backend="rocm").stop
    assert HWE in tasks(strix(system=NOBLE, amd=NO_DRIVER), install_hwe_kernel=True).stop


def test_a_kernel_that_did_not_boot_is_reported():
    host = tuned(system=NOBLE, boot=asked(LIMIT, TIMEOUT, kernel=HWE))

    said = refusal(host, install_hwe_kernel=True, backend="rocm", allow_reboot=True)

    assert "It still runs 6.8.0-60-generic" in said


def test_a_gpu_without_a_driver_is_refused_with_the_likely_cause():
    assert HWE in refusal(strix(system=NOBLE, amd=NO_DRIVER))
    assert "nomodeset" in refusal(strix(amd=NO_DRIVER, boot={"command_line": ["nomodeset"]}))
    assert "firmware" in refusal(strix(amd=NO_DRIVER))
