"""The weights of a config.json, in the format that it says they are stored in."""

import json
import random

import pytest

from ollama_deploy.calculator.checkpoint import SavedModel
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.config import Blueprint

AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128}
BITSANDBYTES = {"quant_method": "bitsandbytes", "load_in_4bit": True, "load_in_8bit": False}
MXFP4 = {"quant_method": "mxfp4"}
LLAMA_TABLES = 2 * 128256 * 4096

# Of Qwen3-30B-A3B.
TABLE, ROUTERS = 151936 * 2048, 48 * 128 * 2048
ATTENTION, EXPERTS = 48 * 2048 * 128 * 72, 48 * 128 * 3 * 2048 * 768
NVFP4 = {"num_bits": 4, "type": "float", "group_size": 16}
INT4 = {"num_bits": 4, "type": "int", "group_size": 32, "symmetric": True}
FP8 = {"num_bits": 8, "type": "float", "strategy": "tensor"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64}
MLX = {"bits": 4, "group_size": 64}


def grouped(*groups, method="compressed-tensors", **more):
    schemes = {str(n): {"targets": t, "weights": w} for n, (t, w) in enumerate(groups)}
    return {"quant_method": method, "config_groups": schemes} | more


def each_layer(*names, layers=48):
    return [f"model.layers.{layer}.{name}" for layer in range(layers) for name in names]


def modelopt(ignore):
    return grouped((["Linear"], NVFP4), method="modelopt", quant_algo="NVFP4", ignore=ignore)


# A quantization config, and the mean bits of attention, experts, the token table and the output.
MIXES = {
    "globs": (modelopt(each_layer("self_attn*")), 16, 4.5, 16, 16),
    "one layer, not its tens": (modelopt(["model.layers.1.*"]), *[4.5 + 11.5 / 48] * 2, 16, 16),
    "expressions": (
        grouped((["Linear"], INT4), ignore=["re:.*self_attn.*", r"re:.*mlp\.(gate|up|down)_proj"]),
        *(16, 4.5, 16, 16),
    ),
    "groups": (
        grouped((["re:.*self_attn"], FP8), (["lm_head", "re:.*experts"], NVFP4)),
        *(8, 4.5, 16, 4.5),
    ),
    "what no group targets": (grouped((each_layer("mlp.experts"), INT4)), 16, 4.5, 16, 16),
    "zero points": (grouped((["Linear"], INT4 | {"symmetric": False})), 4.625, 4.625, 16, 16),
    "listed layers": (
        {
            "quant_algo": "MIXED_PRECISION",
            "quantized_layers": {
                name: {"quant_algo": "MXFP8" if "attn" in name else "W4A16_NVFP4"}
                for name in each_layer("self_attn", "mlp.experts.7.down_proj")
            },
        },
        *(8.25, (4.5 + 2 * 16) / 3, 16, 16),
    ),
    "a router, not a gate_proj": (
        {"quant_method": "fp8", "weight_block_size": [128, 128], "ignored_layers": ["mlp.gate"]},
        *(8 + 32 / 128**2, 8 + 32 / 128**2, 16, 16),
    ),
    "part of a name": (AWQ | {"modules_to_not_convert": ["self_attn"]}, 16, 4.25, 16, 16),
    "another spelling": (AWQ | {"modules_to_not_convert": ["block_sparse_moe"]}, 4.25, 16, 16, 16),
    "three bits": (GPTQ | {"bits": 3, "lm_head": True}, 3.5, 3.5, 16, 3.5),
    "dynamic": (
        GPTQ | {"dynamic": {"-:.*attn.*": {}, r"+:.*\.down_proj": {"bits": 8}}},
        *(16, (8.5 + 2 * 4.5) / 3, 16, 16),
    ),
    "blocks": (GPTQ | {"modules_in_block_to_quantize": [["self_attn"]]}, 4.5, 16, 16, 16),
    "autoround": (
        GPTQ | {"extra_config": {name: {"bits": 8} for name in each_layer("self_attn")}},
        *(8.5, 4.5, 16, 16),
    ),
    "nested scales": (
        BITSANDBYTES | {"bnb_4bit_use_double_quant": True, "llm_int8_skip_modules": ["self_attn"]},
        *(16, 4 + 9 / 64, 16, 16),
    ),
    "mlx": (MLX, 4.5, 4.5, 4.5, 4.5),
    "mlx by module": (
        MLX
        | {"mode": "mxfp4", "lm_head": False, "model.embed_tokens": {"bits": 8, "group_size": 32}}
        | dict.fromkeys(each_layer("mlp.switch_mlp.down_proj"), MLX | {"bits": 6}),
        *(4.25, (6.5 + 2 * 4.25) / 3, 9, 16),
    ),
    "exl3": ({"quant_method": "exl3", "bits": 3.5, "head_bits": 6}, 3.5, 3.5, 16, 6),
}


@pytest.mark.parametrize("name", MIXES)
def test_each_matrix_is_as_wide_as_the_config_says(command, config, name):
    stored, attention, experts, table, output = MIXES[name]
    engine = {"mlx": "mlx", "exl3": "exllamav3"}.get(name.split()[0], "vllm")
    path = config("qwen3-30b-a3b", quantization_config=stored)
    bits = ATTENTION * attention + EXPERTS * experts + TABLE * (table + output) + ROUTERS * 16
    fields = command(f"estimate --engine {engine} --json", path).json
    assert fields["weights_bytes"] == pytest.approx(bits / 8)


@pytest.mark.parametrize(
    "line", ["", "--engine vllm", "--engine sglang --quant nvfp4", "--engine mlx"]
)
def test_gemma_in_nvfp4_keeps_its_attention_table_and_tower_wide(command, config, line):
    ignore = [f"model.language_model.layers.{layer}.self_attn*" for layer in range(60)]
    path = config("gemma-4-31b", quantization_config=modelopt(ignore))
    fields = command(f"estimate {line} --json", path).json
    assert fields["quant"] == "NVFP4"
    assert fields["weights_bytes"] == pytest.approx(31.48e9 + 2 * 0.576e9, rel=0.002)
    assert any("20.81B in NVFP4" in note for note in fields["notes"])


@pytest.mark.parametrize(("engine", "dense_bits"), [("vllm", 8), ("llama.cpp", 8.5)])
def test_experts_may_be_narrower_than_the_method_says(command, config, engine, dense_bits):
    routed, wide = 43 * 256 * 3 * 4096 * 2048, 1.45e9
    bits = routed * 4.25 + wide * 16 + (284.33e9 - routed - wide) * dense_bits
    fields = command(f"estimate --engine {engine} --json", config("deepseek-v4-flash")).json
    assert fields["weights_bytes"] == pytest.approx(bits / 8, rel=0.0005)


def test_gemmas_experts_are_not_inside_its_dense_block(config):
    stored = modelopt(each_layer("mlp*", "self_attn*", layers=30))
    mix = SavedModel(Blueprint(config("gemma-4-26b-a4b", quantization_config=stored))).mix
    assert mix["nvfp4"] == 30 * 128 * 3 * 2816 * 704


def test_modelopt_may_keep_its_settings_in_a_file_beside_the_config(command, config):
    path = config("nemotron-3-nano")
    settings = {"quant_algo": "FP8", "exclude_modules": ["backbone.layers.0.mixer.out_proj"]}
    path.with_name("hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    wide = 2688 * (2 * 131072 + 23 * 128 + 4096)
    assert SavedModel(Blueprint(path)).mix["BF16"] == wide
    assert command("estimate --engine vllm --json", path).json["quant"] == "FP8"


def test_bitsandbytes_leaves_the_fused_experts_of_transformers_5(config):
    path = config("qwen3-30b-a3b", quantization_config=BITSANDBYTES, transformers_version="5.2.0")
    assert SavedModel(Blueprint(path)).mix["4bit"] == ATTENTION


def test_a_conversion_leaves_the_tower_at_16_bits(command, config):
    fields = command("estimate --quant q4_k_m --json", config("gemma-4-31b")).json
    assert fields["weights_bytes"] == pytest.approx(30.7e9 * 4.89 / 8 + 2 * 0.576e9, rel=0.005)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (modelopt(["re:(mlp"]), "broken pattern"),
        ({"quant_method": "novel"}, "quantized as 'novel'"),
    ],
)
def test_a_quantization_that_cannot_be_read_is_bad_input(command, config, stored, cause):
    result = command("estimate --engine vllm", config(quantization_config=stored))
    assert (result.status, cause in result.err) == (2, True)


def test_any_value_in_a_quantization_config_is_sized_or_refused(config):
    choose, outcomes = random.Random(0), set()
    odd = (None, 0, -1, 2.5, True, "", "*", [], [0], [[]], ["re:"], {}, {"a": 1}, {"a": {}}, 2**31)
    for stored, *_ in [*MIXES.values()] * 10:
        changed = stored | {choose.choice([*stored][:6]): choose.choice(odd)}
        try:
            path = config("prediction-layer", quantization_config=changed)
            found = SavedModel(Blueprint(path))
            outcomes.add(found.weights(found.parameters, in_gguf=False).total_bytes > 0)
        except BadInputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("stored", "bits"), [(AWQ, 4.25), (BITSANDBYTES, 4.5), ({"quant_method": "fp8"}, 8)]
)
def test_token_tables_stay_at_16_bits(command, config, stored, bits):
    path = config("llama-3.1-8b", quantization_config=stored)
    fields = command("estimate --engine vllm --params 8B --json", path).json
    expected = 2 * LLAMA_TABLES + (8e9 - LLAMA_TABLES) * bits / 8
    assert fields["weights_bytes"] == pytest.approx(expected)


def test_a_stated_format_applies_to_every_weight(command, config):
    path = config("llama-3.1-8b", quantization_config=AWQ)
    assert command("estimate --params 8B --quant fp8 --json", path).json["weights_bytes"] == 8e9


def test_mxfp4_holds_only_the_experts_and_is_planned_as_it_is(command, config):
    path = config("gpt-oss-20b", quantization_config=MXFP4)
    experts = 24 * 32 * 3 * 2880 * 2880
    (model,) = command("plan --hardware h100 --params 21B --json", path).json["models"]
    assert model["quant"] == "MXFP4"
    assert model["weights_bytes"] == pytest.approx(experts * 4.25 / 8 + 2 * (21e9 - experts))


@pytest.mark.parametrize(("params", "is_noted"), [("3B", True), ("30B", False)])
def test_a_count_far_from_the_configuration_is_noted(command, config, params, is_noted):
    result = command(f"estimate --params {params}", config("qwen3-30b-a3b"))
    assert ("parameters were counted" in result.out) == is_noted


def test_a_window_that_is_not_sized_is_noted(command, config):
    result = command("estimate --engine vllm --context 32K", config("ignored-window"))
    assert "windowed layers are sized for the whole context" in result.out


def test_a_folder_as_the_shell_completes_it(command, config, monkeypatch):
    folder = config().parent
    monkeypatch.chdir(folder.parent)
    assert command(f"estimate --offline {folder.name}/").status == 0


@pytest.mark.parametrize(("typed", "meant"), [("auto", "f16"), ("fp8_e4m3", "fp8")])
def test_cache_types_as_vllm_spells_them(command, config, typed, meant):
    fields = command(f"estimate --engine vllm --kv-cache-type {typed} --json", config()).json
    assert fields["kv_cache_type"] == meant
