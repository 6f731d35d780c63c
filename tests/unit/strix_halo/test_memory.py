"""How much memory a Strix Halo is planned for."""

import pytest

from ollama_deploy.platforms import strix_halo
from ollama_deploy.sizing.machines import strix_halo_hardware
from ollama_deploy.units import GIB, KIB, MIB
from tests.unit.deploy.builders import deployment, settings
from tests.unit.strix_halo.machines import (
    BIG,
    LIMIT,
    RAM_BYTES,
    TIMEOUT,
    asked,
    notes,
    refusal,
    strix,
    tasks,
    tuned,
)

BIG_ON_ROCM = BIG | {"backend": "rocm"}
OPTIONS = "0: Minimum (512 MB)\n1:  (1 GB)\n2:  (2 GB)\n9: High (96 GB)\n"


def machine(carve_out_gib, gtt_bytes, ram_bytes, boot=None, **amd):
    carved = {"vram_total_bytes": int(carve_out_gib * GIB)}
    return strix(int(ram_bytes), gtt_bytes=int(gtt_bytes), amd=carved | amd, boot=boot)


def by_hand(name, value, file="/etc/default/grub"):
    return {"hand_set": [{"file": file, "name": name, "value": str(value)}]}


def factory_96(**amd):
    return machine(96, 16363974656, 30.5 * GIB, **amd)


# Figures that owners of 128 GB machines have published. Where a report gives no MemTotal, it is
# 98% of what the carve-out leaves. No report of a 64 or 96 GB machine was found: those are made up.
# Each row: the host, the limit that we set in GiB, usable GiB, and whether the 122B model fits now.
MACHINES = {
    "default, Debian": (machine(0.5, 63973 * MIB, 124.9 * GIB), 112, 112, False),
    "crash kernel": (machine(0.5, 65867993088, 122.7 * GIB), 110, 110, False),
    "gttsize above RAM": (
        machine(
            0.5, 128 * GIB, 124.92 * GIB, by_hand("amdgpu.gttsize", 131072), ttm_pages=16376135
        ),
        112,
        112,
        False,
    ),
    "capped at RAM": (
        machine(0.5, 134309523456, 131161644 * KIB, by_hand("ttm.pages_limit", 33554432)),
        None,
        112.6,
        True,
    ),
    "2 GiB, tuned": (
        machine(2, 130023424000, 123.5 * GIB, by_hand("ttm.pages_limit", 31744000)),
        None,
        111.2,
        True,
    ),
    "4 GiB, 96 GiB limit": (
        machine(4, 103079215104, 121.5 * GIB, by_hand("ttm.pages_limit", 25165824)),
        109,
        109,
        True,
    ),
    "32 GiB": (machine(32, 48091 * MIB, 93.9 * GIB), 84, 84, False),
    "64 GiB": (machine(64, 31.2 * GIB, 65452552 * KIB), None, 64, False),
    "96 GiB": (factory_96(), None, 96, True),
    "synthetic 96 GB": (machine(0.5, 46.5 * GIB, 93 * GIB), 83, 83, False),
    "synthetic 64 GB": (machine(0.5, 31 * GIB, 62 * GIB), 54, 54, False),
}


@pytest.mark.parametrize("name", MACHINES)
def test_each_machine_gets_its_limit_and_budget(name):
    host, limit_gib, usable_gib, _ = MACHINES[name]
    request = tasks(host).request

    assert deployment(host).plan.usable_bytes / GIB == pytest.approx(usable_gib, abs=0.06)
    limit = [f"ttm.pages_limit={limit_gib * 262144}"] if limit_gib else []
    assert request.options == (*limit, TIMEOUT)


@pytest.mark.parametrize("name", MACHINES)
def test_the_122b_model_goes_on_stops_or_is_refused(name):
    host, _, usable_gib, fits_now = MACHINES[name]

    if usable_gib < 76:
        assert "GiB" in refusal(host, **BIG)
    else:
        assert (tasks(host, **BIG).stop is None) == fits_now


def test_a_fresh_machine_gets_the_plan_of_a_tuned_one():
    planned = deployment(strix(), **BIG)
    [model] = planned.plan.models

    assert (model.quant, model.context, model.parallel) == ("Q4_K_M", 262144, 1)
    assert planned.plan.choices() == deployment(tuned(), **BIG).plan.choices()
    assert planned.record.inputs == deployment(tuned(), **BIG).record.inputs


def test_a_large_carve_out_is_used_and_named_with_what_changing_it_gains():
    made, said = deployment(factory_96(), **BIG), notes(factory_96())
    [model] = made.plan.models

    assert (model.quant, model.context) == ("Q4_K_M", 262144)
    assert made.plan.host_caches.budget_bytes < 22.5 * GIB
    assert "models get 96.0 GiB" in said
    assert "UMA Frame Buffer Size" in said
    assert "about 111.0 GiB" in said
    assert "ollama_uma_carve_out" not in said
    assert "ollama_uma_carve_out: minimum" in notes(factory_96(carve_out_options=OPTIONS))


def test_rocm_is_held_to_free_ram_whatever_the_carve_out():
    """ollama/ollama issue 16462: 96 GiB carved out, and about 27 GiB available."""
    assert "models get 22.5 GiB" in refusal(factory_96(), backend="rocm", **BIG)


@pytest.mark.parametrize("name", ["32 GiB", "64 GiB", "96 GiB"])
def test_a_plan_that_was_held_to_free_ram_is_kept(name, monkeypatch):
    host, wanted = MACHINES[name][0], {"models": ["qwen3:32b"]}
    with monkeypatch.context() as patch:
        patch.setattr(strix_halo, "strix_halo_hardware", held_to_free_ram)
        before = deployment(host, **wanted)

    now = deployment(host.replace(record=before.record.model_dump(mode="json")), **wanted)

    assert (now.record, now.rendered({})) == (before.record, before.rendered({}))


def held_to_free_ram(*sizes):
    return strix_halo_hardware(*sizes).replace(unified=True, carved_out=False)


@pytest.mark.parametrize(("size", "index"), [("minimum", 0), ("512MB", 0), ("2 GB", 2), ("1g", 1)])
def test_the_carve_out_is_set_on_request_and_planned_for(size, index):
    found = tasks(factory_96(carve_out_options=OPTIONS), uma_carve_out=size, **BIG_ON_ROCM)

    assert found.request.carve_out == index
    assert "a carve-out of" in found.stop


def test_a_carve_out_that_cannot_be_set_is_refused():
    assert "in the BIOS" in refusal(factory_96(), uma_carve_out="minimum")
    offered = refusal(factory_96(carve_out_options=OPTIONS), uma_carve_out="3GB")
    assert "512 MiB, 1.0 GiB, 2.0 GiB, 96.0 GiB" in offered


def test_the_users_limit_is_used_even_to_lower_it():
    found = tasks(tuned(), gtt_size="100GiB", allow_reboot=True)

    assert (found.request.options, found.reboot) == (("ttm.pages_limit=26214400", TIMEOUT), True)
    assert deployment(tuned(), gtt_size="100GiB").plan.usable_bytes == 100 * GIB


def test_a_limit_above_ram_is_refused():
    assert "only 124.9 GiB" in refusal(strix(), gtt_size="128GiB")


def test_a_kernel_update_that_shifts_ram_does_not_move_the_limit():
    assert tasks(tuned(RAM_BYTES - GIB // 2)).request is None
    assert tasks(tuned(RAM_BYTES - 4 * GIB)).request is not None


@pytest.mark.parametrize(
    ("boot", "effect"),
    [
        (by_hand("amdgpu.gttsize", 131072), "gives the GPU nothing beyond"),
        (by_hand("amdgpu.gttsize", 65536), "holds the GPU to 64.0 GiB"),
        ({"command_line": ["amdgpu.gttsize=65536"]}, "holds the GPU to 64.0 GiB"),
        ({"command_line": ["amdttm.pages-limit=1"]}, "does nothing without amdgpu-dkms"),
        (by_hand("amdttm.pages_limit", 27648000), "does nothing without amdgpu-dkms"),
        (by_hand("ttm.pages_limit", 100, "/etc/modprobe.d/ttm.conf"), f"{LIMIT} overrides it"),
    ],
)
def test_conflicting_options_are_reported(boot, effect):
    assert effect in notes(strix(boot=boot))


def test_a_low_gttsize_caps_the_plan():
    assert "amdgpu.gttsize=65536" in refusal(strix(boot=by_hand("amdgpu.gttsize", 65536)), **BIG)


def test_the_dkms_driver_gets_its_own_option():
    host = strix(amd={"amdttm_pages": RAM_BYTES // 8192})

    assert tasks(host).request.options == (LIMIT, f"amd{LIMIT}", TIMEOUT)


def test_a_limit_that_no_file_sets_is_written_down_without_a_reboot():
    found = tasks(
        strix(gtt_bytes=120 * GIB, boot={"command_line": [TIMEOUT]}), allow_reboot=True, **BIG
    )

    assert (found.request.options, found.reboot, found.stop) == ((LIMIT, TIMEOUT), False, None)


def test_our_limit_goes_when_the_carve_out_outgrows_it():
    host = machine(96, 112 * GIB, 30.5 * GIB, asked(LIMIT))

    assert tasks(host).request.options == (TIMEOUT,)


def usable_gib(used_gib, gtt_used_gib=0, ours_gib=0, cma_gib=0, **amd):
    host = tuned(
        memory={
            "total_bytes": RAM_BYTES,
            "available_bytes": RAM_BYTES - used_gib * GIB,
            "cma_free_bytes": cma_gib * GIB,
        },
        amd={"gtt_used_bytes": gtt_used_gib * GIB, **amd},
        server={"loaded": [{"size_vram": ours_gib * GIB}]},
    )
    return round(strix_halo.assess(host, settings()).hardware.usable_bytes / GIB)


def test_our_own_loaded_model_is_not_held_against_the_plan():
    assert usable_gib(used_gib=80, gtt_used_gib=77, ours_gib=76) == 112


def test_another_programs_share_of_the_gpu_is():
    assert usable_gib(used_gib=33, gtt_used_gib=30) == 82
    assert usable_gib(used_gib=100, gtt_used_gib=98, ours_gib=76) == 92


def test_pages_that_the_driver_kept_after_an_unload_are_free():
    assert usable_gib(used_gib=63, pooled_pages=60 * 262144) == 112


def test_the_kernels_contiguous_area_is_not_counted():
    assert usable_gib(used_gib=2, cma_gib=9) == 103


def test_the_load_limit_can_be_changed():
    assert (
        deployment(tuned(), max_load="100GiB").platform.hardware.load_limit.max_bytes == 100 * GIB
    )
    assert "ollama_max_load" in refusal(tuned(), max_load="60GiB", **BIG)
