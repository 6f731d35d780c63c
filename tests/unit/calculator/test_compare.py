import pytest

from ollama_deploy.sizing.presets import all_presets

LARGE = "llama3.3:70b --offline"


def by_name(result):
    return {row["hardware"]: row for row in result.json["presets"]}


def test_every_preset_is_planned_smallest_first(command):
    result = command(f"compare {LARGE} --json")
    rows = by_name(result)
    sizes = [row["usable_bytes"] for row in rows.values()]
    assert {name for name in rows if " x " not in name} == {p.key for p in all_presets()}
    assert sizes == sorted(sizes)
    assert result.json["smallest"] == next(key for key, row in rows.items() if row["fits"])
    assert all(bool(row["tokens_per_second"]) == row["fits"] for row in rows.values())
    for name in ("h100", "t4", "2 x rtx-4090"):
        machine = f"--hardware {rows[name]['preset']} --gpus {rows[name]['gpus']}"
        plan = command(f"plan {LARGE} {machine} --json").json
        assert rows[name].items() >= (plan["models"][0] | {"refusal": plan["refusal"]}).items()


@pytest.mark.parametrize(
    ("model", "preset", "cards"),
    [(LARGE, "rtx-4090", 2), (LARGE, "t4", 4), ("deepseek-r1:671b --offline", "h100", 6)],
)
def test_a_card_that_is_too_small_gets_the_fewest_that_fit(command, model, preset, cards):
    line = f"compare {model} --hardware {preset} --json"
    result, fewer = command(line), command(f"{line} --gpus {cards - 1}")
    verdicts = {name: row["fits"] for name, row in by_name(result).items()}
    assert (result.status, verdicts) == (0, {preset: False, f"{cards} x {preset}": True})
    assert (fewer.status, len(by_name(fewer))) == (1, 1)


def test_nobody_is_offered_a_rack_of_small_cards(command):
    line = "compare gpt-oss:120b --offline --hardware t4 --json"
    assert list(by_name(command(line))) == ["t4"]
    assert command(f"{line} --gpus 8").status == 0


def test_the_whole_table_has_one_line_for_each_preset(command):
    out = command(f"compare {LARGE}").out
    names = [line.split("  ")[0] for line in out.splitlines()[1 : len(all_presets()) + 1]]
    assert {name.split()[-1] for name in names} == {preset.key for preset in all_presets()}
    assert "2 x rtx-4090" in names


def test_the_smallest_single_device_is_named_too(command):
    out = command(f"compare {LARGE} --hardware rtx-4090,h100").out
    assert "The smallest that fits is 2 x rtx-4090." in out
    assert "The smallest that holds all of it on one device is h100." in out


def test_ram_is_beside_the_cards_and_leaves_whole_machines_alone(command):
    line = "compare gpt-oss:120b --offline --hardware rtx-4090,mac-m4-max-128 --json"
    without, slow = (
        by_name(command(line)),
        by_name(command(f"{line} --ram 64GB --ram-bandwidth 40")),
    )
    fast = by_name(command(f"{line} --ram 64GB --ram-bandwidth DDR5-6000"))
    assert list(fast) == ["rtx-4090", "mac-m4-max-128"]
    assert (without["rtx-4090"]["fits"], fast["rtx-4090"]["offload"]) == (False, "experts")
    assert fast["mac-m4-max-128"] == without["mac-m4-max-128"]
    rates = [rows["rtx-4090"]["tokens_per_second"]["expected"] for rows in (slow, fast)]
    assert rates[0] < rates[1]


def test_without_ram_a_mixture_of_experts_gets_a_hint(command):
    line = "compare --offline --hardware rtx-4060,h100"
    hints = ["With --ram" in command(f"{line} {model}").out for model in ("gpt-oss:120b", LARGE)]
    assert hints == [True, False]


def test_the_table_marks_what_is_uncalibrated(command):
    out = command("compare qwen3:8b --offline --hardware l40s,mac-m4-32 --gpus 2").out
    mac, cards = out.splitlines()[1:3]
    assert (mac[:9], mac[-1]) == ("mac-m4-32", "*")
    assert cards.startswith("2 x l40s")
    assert "The smallest that fits is mac-m4-32." in out


def test_fitting_nowhere_fails_and_says_why(command):
    result = command("compare deepseek-r1:671b --offline --hardware l40s --hardware t4")
    assert result.status == 1
    assert "It fits none of these. On l40s:" in result.out
