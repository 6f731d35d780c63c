import io
import re
import sys

import pytest

from ollama_deploy.cli.app import main
from ollama_deploy.sizing.presets import all_presets, find_preset
from ollama_deploy.units import GIB, MIB

NAMES = (
    "strix-halo-128", "rtx-4090", "rtx-a6000", "l40s", "a100-80", "h100", "dgx-spark",
    "mac-m4-max-128",
)  # fmt: skip


@pytest.mark.parametrize("in_terminal", [False, True])
def test_the_presets_are_listed(command, monkeypatch, in_terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: in_terminal)
    result = command("hardware")
    assert result.status == 0
    assert all(name in result.out for name in NAMES)


def test_json_gives_usable_and_not_installed_memory(command):
    presets = {preset["name"]: preset for preset in command("hardware --json").json["presets"]}
    assert presets["mac-m4-max-128"]["usable_bytes"] == 96 * GIB
    assert presets["strix-halo-128"]["max_load_bytes"] == 85 * GIB


def test_every_preset_can_be_planned_for(command):
    for preset in command("hardware --json").json["presets"]:
        result = command(f"plan llama3.2:3b --hardware {preset['name']} --offline --json").json
        assert result["fits"]
        assert result["usable_bytes"] == preset["usable_bytes"]


@pytest.mark.parametrize("line", ["hardware", "compare gemma3:27b --offline"])
def test_names_stay_whole_in_80_columns(command, monkeypatch, line):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    words = command(line).out.split()
    assert all(preset.key in words for preset in all_presets())


def test_no_word_is_broken_in_80_columns(command, monkeypatch):
    piped = command("hardware").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    shown = re.sub(r"\x1b\[\d+m", "", command("hardware").out)
    assert set(piped.split()) <= set(shown.split())
    assert max(map(len, shown.splitlines())) <= 80


def test_an_ascii_terminal_gets_its_report(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "argv", ["ollama-deploy", "estimate", "gemma3:27b", "--offline"])
    with pytest.raises(SystemExit, match="0"):
        main()


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("h100-80gb", "h100"),
        ("A100 80GB", "a100-80"),
        ("4090", "rtx-4090"),
        ("4070 Ti Super", "rtx-4070-ti-super"),
        ("RTX 4070 12GB", "rtx-4070"),
        ("4060ti 16gb", "rtx-4060-ti-16"),
        ("AMD Radeon RX 7900 XTX", "rx-7900-xtx"),
        ("7900xt", "rx-7900-xt"),
        ("Radeon AI PRO R9700", "r9700"),
        ("780M", "radeon-780m"),
        ("Mac Studio M3 Ultra 512GB", "mac-m3-ultra-512"),
        ("Apple M2 Ultra 192", "mac-m2-ultra-192"),
    ],
)
def test_presets_as_people_write_them(typed, key):
    assert find_preset(typed).key == key


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("a100", "Did you mean 'a100-40' or 'a100-80'?"),
        ("rtx-4060-ti", "Did you mean 'rtx-4060-ti-8' or 'rtx-4060-ti-16'?"),
        ("rtx-4090 --ram 64", "Did you mean '64GiB'?"),
        ("rtx-4090 --ram-bandwidth 5600", "Did you mean 'DDR5-5600'?"),
        ("rtx-4090 --ram-bandwidth DDR5", "such as 90GB/s or DDR5-5600"),
        ("cpu --ram 64GB --memory 32GB", "--memory and --ram both set"),
        ("cpu --ram-bandwidth 90 --bandwidth 50", "--bandwidth and --ram-bandwidth both set"),
        ("rtx-4090 --backend rocm", "applies to AMD's GPUs"),
        ("rx-7900-xtx --max-load 20GiB", "applies to Strix Halo"),
        ("mac-m4-max-128 --wired-limit 122880", "Did you mean '122880MiB'?"),
    ],
)
def test_suggestions(command, options, advice):
    assert advice in command(f"estimate --params 8B --hardware {options}").err


@pytest.mark.parametrize(
    ("options", "usable_bytes"),
    [
        ("mac-m4-32 --memory 128GB", 96 * GIB),
        ("mac-m4-max-128 --usable 120GB", 120 * GIB),
        ("cpu --memory 64GB", 60 * GIB),
        ("cpu --ram 64GB", 60 * GIB),
        ("mac-m4-32 --ram 128G", 96 * GIB),
        ("strix-halo-64 --memory 128GB", 112 * GIB),
        ("strix-halo-64 --ram 128GiB", 112 * GIB),
        ("strix-halo-128 --usable 96GB", 96 * GIB),
        ("l40s --memory 48GB", 45460 * MIB),
        ("rtx-4060 --memory 16GB", 15872 * MIB),
        ("rtx-4060 --memory 16GiB", 16 * GIB),
        ("rtx-4060 --memory 15000MiB", 15000 * MIB),
    ],
)
def test_memory_is_binary_as_it_is_sold(command, options, usable_bytes):
    fields = command(f"estimate --params 8B --json --hardware {options}").json
    assert fields["usable_bytes"] == usable_bytes
