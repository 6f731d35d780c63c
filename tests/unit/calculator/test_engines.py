import pytest

from ollama_deploy.units import GIB, MIB

CARD = 81081 * MIB  # the H100's


@pytest.mark.parametrize(
    ("options", "mib"),
    [
        ("--engine mlx", 2976),  # the window alone: 2.9 GiB
        ("--engine ollama", 3184),
        ("--engine llama.cpp", 3184),
        ("--engine vllm", 2560 + 52 * (1024 + 2 * 512) * 8 / 1024),
        ("--engine sglang", 15.5 * 1024),
        ("--engine omlx", 3184),
        ("--engine exllamav3", 15.5 * 1024),
        ("--engine sglang --kv-cache-type fp8", 15.5 * 512),
        ("--engine exllamav3 --kv-cache-type q6", 15.5 * 1024 * 6.5 / 16),
    ],
)
def test_the_cache_of_gemma_3_27b_at_32k(command, config, options, mib):
    for model in ("gemma3:27b", config()):
        fields = command(f"estimate --context 32768 --offline --json {options}", model).json
        assert fields["kv_cache_bytes"] == mib * MIB


@pytest.mark.parametrize(
    ("options", "full", "windowed"),
    [
        ("--engine sglang", 32768, 0.8 * 32768),
        ("--engine exllamav3 --kv-cache-type q4", 32768 * 4.5 / 16, 768),
    ],
)
def test_engines_that_trim_the_windows_of_gpt_oss(command, options, full, windowed):
    fields = command(f"estimate gpt-oss:20b --context 32K --offline --json {options}").json
    assert fields["kv_cache_bytes"] == pytest.approx(12 * 2048 * (full + windowed))


@pytest.mark.parametrize(
    ("options", "usable_bytes"),
    [
        ("mac-m4-max-128", 96 * GIB),
        ("mac-m4-max-128 --memory 32GiB", 32 * GIB * 2 / 3),
        ("mac-m4-max-128 --memory 36GiB", 27 * GIB),
        ("mac-m4-max-128 --wired-limit 126GiB", 126 * GIB),
        ("mac-m4-max-128 --wired-limit 126GiB --engine omlx", 122 * GIB),
        ("mac-m4-max-128 --engine omlx", 96 * GIB),
        ("strix-halo-128", 112 * GIB),
        ("strix-halo-128 --usable 120GiB", 120 * GIB),
        ("strix-halo-128-default", 124.9 * GIB / 2),
        ("strix-halo-128-windows", 96 * GIB),
        ("dgx-spark", 115.7 * GIB),
        ("cpu --memory 64GiB", 60 * GIB),
        ("cpu --usable 31GiB", 31 * GIB),
        ("h100 --gpus 2", 2 * CARD),
        ("h100 --gpus 2 --engine vllm", 2 * 0.92 * CARD),
        ("h100 --engine vllm --reserve 0%", CARD),
        ("h100 --engine sglang", CARD - 13440 * MIB),
        ("h100 --engine sglang --reserve 5GiB", CARD - 5 * GIB),
        ("h100 --engine exllamav3", CARD - 512 * MIB),
    ],
)
def test_usable_memory(command, options, usable_bytes):
    fields = command(f"estimate --params 8B --json --hardware {options}").json
    assert fields["usable_bytes"] == pytest.approx(usable_bytes)


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm", "sglang", "exllamav3"])
def test_the_largest_context_is_the_last_that_fits(command, engine):
    line = f"estimate llama3.1:8b --hardware rtx-4090 --parallel 4 --engine {engine} --offline"
    longest = command(f"{line} --json").json["max_context"]
    assert [command(f"{line} --context {n}").status for n in (longest, longest + 256)] == [0, 1]


@pytest.mark.parametrize("model", ["qwen3:8b", "qwen3:8b --engine vllm", "--params 8B"])
def test_the_overhead_can_be_replaced(command, model):
    line = f"estimate {model} --hardware h100 --offline --json --overhead"
    none, some = (command(line, size).json["required_bytes"] for size in ("0", "3GiB"))
    assert some - none == 3 * GIB


def test_kv_heads_are_copied_to_gpus_that_would_have_none(command):
    line = "estimate qwen3:30b --engine vllm --hardware h100 --offline --json --gpus"
    one, four, eight = (command(line, n).json["kv_cache_bytes"] for n in (1, 4, 8))
    assert (four, eight) == (one, 2 * one)


def test_with_no_model_there_is_fit_and_speed_but_no_cache(command):
    result = command("estimate --params 70B --hardware rtx-4090 --json")
    assert (result.status, result.json["fits"], result.json["max_context"]) == (1, False, None)
    assert result.json["total_bytes"] == pytest.approx(70e9 * 4.89 / 8)
    assert result.json["tokens_per_second"]["expected"] > 0


def test_a_quant_of_a_library_model_is_its_own_file_or_else_a_conversion(command):
    line = "estimate qwen3:8b --offline --json --quant"
    assert command(line, "q8_0").json["tag"] == "qwen3:8b-q8_0"
    converted = command(line, "awq").json
    assert converted["engine"] == "vllm"
    assert converted["weights_bytes"] == pytest.approx(8.19e9 * 4.25 / 8)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("qwen3:8b --engine mlx --hardware rtx-4090", "MLX cannot run on RTX 4090"),
        ("qwen3:8b --engine exllamav3 --hardware mac-m4-32", "ollama, llama.cpp, mlx, omlx"),
        ("qwen3:8b --engine vllm --hardware strix-halo-windows", "cannot run"),
        ("qwen3:8b --engine ollama --quant awq", "use --engine vllm"),
        ("qwen3:8b --engine mlx --quant Q4_K_M", "MLX cannot load"),
        ("qwen3:8b --engine vllm --kv-cache-type q8_0", "Choose from f16, fp8"),
        ("gemma3:27b --engine mlx --kv-cache-type q8_0", "sliding windows"),
        ("qwen3:8b --context 4K --depth 8K", "raise --context"),
        ("qwen3:8b --depth -1", "--depth"),
        ("qwen3:8b --disk 1TB", "Add --engine colibri"),
        ("--hardware h100", "nothing to size"),
        ("--params 0", "above zero"),
        ("--params 70", "as in 70B"),
        ("--params 8B --quant 0", "from 1 to 32"),
        ("--params 8B --quant q4km", "Did you mean 'Q4_K_M'?"),
        ("--params 8B --active-params 9B", "is more than"),
        ("--weights 8GB --active-params 1B", "Add --params"),
        ("--weights -8GB", "not a size"),
        ("--params 8B --bandwidth 0", "--bandwidth"),
        ("--params 8B --hardware mac-m4-32 --usable 33GiB", "more than the machine's"),
        ("--params 8B --hardware h100 --usable 33GiB", "Use --memory"),
        ("--params 8B --hardware h100 --reserve 100%", "below 100%"),
    ],
)
def test_what_cannot_be_is_refused(command, arguments, advice):
    result = command(f"estimate --offline {arguments}")
    assert (result.status, result.out) == (2, "")
    assert advice in " ".join(result.err.split())
