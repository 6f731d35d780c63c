from ollama_deploy.sizing.presets import all_presets


def test_every_preset_is_planned_smallest_first(command):
    fields = command("compare llama3.3:70b --offline --json").json
    rows = {row["hardware"]: row for row in fields["presets"]}
    sizes = [row["usable_bytes"] for row in rows.values()]
    assert rows.keys() == {preset.key for preset in all_presets()}
    assert sizes == sorted(sizes)
    assert fields["smallest"] == next(key for key, row in rows.items() if row["fits"])
    assert all(row["tokens_per_second"] for row in rows.values())
    (planned,) = command("plan llama3.3:70b --hardware h100 --offline --json").json["models"]
    assert all(rows["h100"][key] == value for key, value in planned.items())


def test_the_table_marks_what_is_uncalibrated(command):
    out = command("compare qwen3:8b --offline --hardware l40s,mac-m4-32 --gpus 2").out
    mac, cards = out.splitlines()[1:3]
    assert (mac[:9], mac[-1]) == ("mac-m4-32", "*")
    assert cards.startswith("2 x l40s")
    assert "The smallest that fits is mac-m4-32." in out


def test_fitting_nowhere_fails_and_says_why(command):
    result = command("compare deepseek-r1:671b --offline --hardware h100 --hardware t4")
    assert result.status == 1
    assert "It fits none of these. On h100:" in result.out
