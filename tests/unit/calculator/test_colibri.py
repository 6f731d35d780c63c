import pytest

LINE = "estimate --engine colibri --memory 32GB --disk 1TB --ssd-speed 7"


@pytest.mark.parametrize(
    ("model", "gb"),
    [("glm-5.2", 12.7), ("DeepSeek V4.1 Flash", 4.5), ("olmoe", 16 * 8 * 3 * 2048 * 1024 / 1e9)],
)
def test_the_cold_ceiling_is_ssd_speed_over_expert_bytes(command, model, gb):
    result = command(f"{LINE} --json", model)
    assert (result.status, result.json["fits"]) == (0, True)
    assert result.json["cold_ceiling_tokens_per_second"] == pytest.approx(7 / gb)


def test_each_shortage_is_named_and_the_ceiling_is_still_given(command):
    result = command(f"{LINE} glm-5.2 --memory 8GB --disk 300GB")
    assert result.status == 1
    for part in ("needs 16 GB of RAM", "needs 372 GB of free disk", "0.55 tokens/s"):
        assert part in result.out


def test_published_figures_can_be_replaced_or_supplied(command):
    assert command(f"{LINE} kimi-k3 --json").json["tokens_per_second"] is None
    result = command(f"{LINE} kimi-k3 --json --weights 900GB --expert-bytes 14GB --min-memory 9GB")
    assert (result.status, result.json["required_bytes"]) == (0, 9e9)
    assert result.json["tokens_per_second"]["high"] == 0.5


def test_a_config_names_its_model(command, config):
    path = config("llama-3.1-8b", model_type="olmoe")
    assert command(f"{LINE} --json", path).json["model"] == "OLMoE"


def test_a_larger_sibling_is_not_taken_for_the_published_model(command, config):
    flash = command(f"{LINE} --json", config("deepseek-v4-flash"))
    assert flash.json["model"] == "DeepSeek V4 Flash"
    assert command(LINE, config("deepseek-v4-flash", num_hidden_layers=61)).status == 2


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("estimate glm-5.2 --engine colibri --memory 32GB", "--disk (the free space), --ssd-speed"),
        ("estimate glm-5.2 --engine colibri --hardware h100", "--memory (the RAM)"),
        (LINE, "a MODEL"),
        (f"{LINE} llama3:8b", "Choose from GLM-5.2"),
        (f"{LINE} olmoe --ssd-speed 0", "above zero"),
        (f"{LINE} olmoe --ssd-speed 7000", "Did you mean '7000MB/s'?"),
        (f"{LINE} olmoe --quant Q8_0", "does not apply"),
        (f"{LINE} olmoe --gpus 2", "--gpus does not apply"),
        (f"{LINE} olmoe --context -5", "not a number of tokens"),
    ],
)
def test_bad_input(command, line, advice):
    result = command(line)
    assert (result.status, result.out) == (2, "")
    assert advice in result.err
