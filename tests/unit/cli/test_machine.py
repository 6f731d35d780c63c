"""The options that describe a machine, and the presets behind them."""

import pytest

from ollama_deploy.cli.machine import Machine
from ollama_deploy.sizing.machines import buses_of
from ollama_deploy.sizing.presets import (
    all_presets,
    find_preset,
    installed_ram_for,
    kernel_ram_bytes,
)
from ollama_deploy.units import GIB, MIB


@pytest.mark.parametrize("name", ["rtx-4090", "rx-7900-xtx"])
def test_the_ram_beside_a_card_is_assumed_until_it_is_given(name):
    assert Machine(name).hardware().ram_assumed
    given = Machine(name, gpus="2", ram="64GB", ram_bandwidth="DDR5-5600").hardware()
    assert (given.ram_assumed, given.ram_gb_s) == (False, 89.6)
    assert given.ram_bytes == kernel_ram_bytes(64 * GIB)


def test_a_whole_machine_has_one_memory():
    hardware = Machine("radeon-890m", ram="96GB", ram_bandwidth="LPDDR5X-7500").hardware()
    assert (hardware.ram_assumed, hardware.buses[0].gb_s) == (False, 120)
    assert 93 * GIB < hardware.ram_bytes < 94 * GIB


# MemTotal on real Strix Halo machines, with what their carve-outs leave.
@pytest.mark.parametrize(("gib", "seen"), [(127.5, 124.9), (96, 93.9), (64, 62.4), (32, 30.5)])
def test_what_the_kernel_keeps(gib, seen):
    assert kernel_ram_bytes(int(gib * GIB)) / GIB == pytest.approx(seen, abs=0.4)


@pytest.mark.parametrize(("gib", "next_gib"), [(8, 16), (32, 48), (64, 96), (768, 1024)])
def test_the_ram_that_is_advised_is_the_least_that_does(gib, next_gib):
    usable_bytes = Machine("rtx-4090", ram=f"{gib}GB").hardware().usable_ram_bytes
    assert installed_ram_for(usable_bytes) == gib * GIB
    assert installed_ram_for(usable_bytes + 1) == next_gib * GIB


@pytest.mark.parametrize("name", ["rtx-4060", "rtx-3060", "rtx-5070-ti", "rtx-4090", "rtx-5090"])
def test_a_card_given_by_its_size_is_near_the_real_one(name):
    real = find_preset(name)
    card = Machine(memory=f"{real.sold_bytes // GIB}GB").hardware()
    assert card.usable_bytes == pytest.approx(real.memory_bytes, abs=100 * MIB)


def test_a_radeon_card_takes_either_backend():
    assert Machine("rx-9070-xt").hardware().backend == "vulkan"
    hardware = Machine("rx-9070-xt", backend="ROCm").hardware()
    assert (hardware.platform, hardware.backend, hardware.unified) == ("radeon", "rocm", False)


def test_every_preset_is_found_by_its_key_and_has_a_bandwidth():
    for preset in all_presets():
        hardware = preset.hardware()
        assert find_preset(preset.key) == find_preset(preset.name) == preset
        assert hardware.buses
        assert preset.is_card == (bool(hardware.gpus) and not hardware.unified)
        assert 0.9 < preset.memory_bytes / preset.sold_bytes <= 1


@pytest.mark.parametrize(
    ("name", "gb_s"),
    [
        ("NVIDIA GeForce RTX 3060", 360),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", 672),
        ("NVIDIA GeForce RTX 4070 Laptop GPU", 256),
        ("NVIDIA GeForce RTX 5060 Ti", 448),
        ("AMD Radeon RX 7900 XTX", 960),
        ("Radeon AI PRO R9700", 645),
        ("Radeon 780M", 89.6),
    ],
)
def test_bandwidth_by_the_drivers_name(name, gb_s):
    assert buses_of(name)[0].gb_s == gb_s
