"""Weights that are known only by size, against tensor tables and load logs."""

import math
import re

import pytest

from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.description import Tensor, Variant, weights_from_tensors
from ollama_deploy.models.quants import bits_per_weight, split_quant
from ollama_deploy.units import MIB
from tests.oracle.models import MODELS
from tests.oracle.weightless import recorded_shapes
from tests.unit.sizing.load_logs import ONE_GPU_ROWS

# Each with the quant in its id. Metal maps the whole file, so its figures say nothing of RAM.
LOGS = [
    (row, split_quant(re.split(r"-\w+-c\d+-p", row["id"])[0].replace("-", "_"))[1])
    for row in ONE_GPU_ROWS
    if "-metal-" not in row["id"]
]


def weights(name):
    return describe_model(name, offline=True).variants[0].weights


def tensors_of(name):
    """The engine's own tensors for a model, at 16 bits."""
    for tensor, shape in recorded_shapes(name).items():
        yield Tensor(tensor, math.prod(shape), 2 * math.prod(shape))


@pytest.mark.parametrize(
    "name",
    [
        "llama-3.1-8b", "qwen3-30b-a3b", "gemma-3-27b", "gemma-4-e4b",
        "gpt-oss-20b", "llama-4-scout-17b", "glm-4.7-flash-30b", "qwen3.5-122b-a10b",
        "qwen3-next-80b", "feed-forward-layers", "granite-4-h-3b",
    ],
)  # fmt: skip
def test_shares_agree_with_the_engines_tensors(name):
    model = MODELS[name]
    metadata = {"general.architecture": model.architecture}
    metadata |= {f"{model.architecture}.{key}": value for key, value in model.keys.items()}
    exact = weights_from_tensors(tensors_of(name), metadata)
    known = Variant.weightless(name, metadata, model.keys["vocab_size"]).replace(weights=exact)
    shared = known.resized("F16", exact.total_bytes, exact.parameters).weights

    assert shared.expert_layers == exact.expert_layers
    assert 0.99 * exact.expert_bytes <= shared.expert_bytes <= exact.expert_bytes
    assert (shared.input_bytes, shared.tied_output_bytes) == (
        exact.input_bytes,
        exact.tied_output_bytes,
    )
    assert shared.largest_layer_bytes == pytest.approx(exact.largest_layer_bytes, rel=0.04)


@pytest.mark.parametrize(("row", "quant"), [log for log in LOGS if log[1]])
def test_no_more_is_credited_to_ram_than_a_log_shows_there(row, quant):
    size_bytes = int(row["file_size_mib"] * MIB)
    variant = Variant.weightless("m", row["gguf"], row["n_vocab"])
    parameters = int(8 * size_bytes / bits_per_weight(quant))
    shared = variant.resized(quant, size_bytes, parameters, tied=False).weights
    assert shared.input_bytes / MIB <= row["measured_mib"]["weights_host"] + 0.01


@pytest.mark.parametrize(
    ("name", "host_mib", "gpu_mib"),
    [
        ("gpt-oss:20b", 1104.61, 12036.68),
        ("qwen3:8b", 333.84, 4643.78),
        ("llama3.3:70b", 563.62, 39979.48),
        ("qwen2.5-coder:7b", 292.36, 4168.09),
        ("nomic-embed-text", 44.72, 216.14),
    ],
)
def test_the_catalogue_places_weights_as_the_logs_do(name, host_mib, gpu_mib):
    found = weights(name)
    assert found.input_bytes / MIB == pytest.approx(host_mib, abs=0.02)
    on_gpu = found.total_bytes - found.input_bytes + found.tied_output_bytes
    assert gpu_mib <= on_gpu / MIB <= 1.005 * gpu_mib


def test_gemmas_tables_for_each_layer_stay_in_ram():
    layer_tables = 262144 * 42 * 256
    ollamas, googles = weights("gemma4:e4b"), weights("gemma4:e4b-it-qat")
    assert ollamas.input_bytes - ollamas.tied_output_bytes == 2 * layer_tables
    assert googles.input_bytes - googles.tied_output_bytes == 4.5 * layer_tables / 8
    assert 0.9e9 < ollamas.projector_bytes < 1e9


@pytest.mark.parametrize(
    ("name", "layers", "real_bytes"),
    [
        ("gpt-oss:120b", 36, 36 * 128 * 3 * 2880 * 2880 * 4.25 / 8 + 36 * 128 * 3 * 2880 * 4),
        # Q4_K, and Q6_K in one matrix of three in half of the layers.
        ("qwen3-coder:30b", 48, 48 * 128 * 2048 * 768 * (2.5 * 4.5 + 0.5 * 6.5625) / 8),
        ("qwen3-coder-next", 48, 48 * 512 * 2048 * 512 * (2.5 * 4.5 + 0.5 * 6.5625) / 8),
        ("qwen3.6:35b", 40, 40 * 256 * 2048 * 512 * (2.5 * 4.5 + 0.5 * 6.5625) / 8),
        ("qwen3.6:35b-a3b-mtp", 40, 40 * 256 * 2048 * 512 * (2.5 * 4.5 + 0.5 * 6.5625) / 8),
        ("qwen3.5:122b", 48, 48 * 256 * 3072 * 1024 * (2.5 * 4.5 + 0.5 * 6.5625) / 8),
    ],
)
def test_experts_are_counted_a_little_low(name, layers, real_bytes):
    found = weights(name)
    assert found.expert_layers == layers
    assert 0.92 * real_bytes < found.expert_bytes <= real_bytes


def test_keys_that_overstate_the_experts_credit_none():
    variant = describe_model("qwen3:30b", offline=True).variants[0]
    shared = variant.resized("Q4_K_M", 9 * 10**9, 15 * 10**9).weights
    assert (shared.expert_bytes, shared.expert_layers) == (0, 0)


@pytest.mark.parametrize("name", ["gemma4:e4b", "qwen3.5:35b", "qwen3.6:27b-mtp"])
@pytest.mark.parametrize(("size_bytes", "parameters"), [(1, 0), (10**6, 10**11), (10**11, 10**6)])
def test_no_part_is_larger_than_a_stated_size(name, size_bytes, parameters):
    variant = describe_model(name, offline=True).variants[0]
    shared = variant.resized("AWQ", size_bytes, parameters).weights
    assert min(dict(shared).values()) >= 0
    assert shared.input_bytes + shared.expert_bytes + shared.projector_bytes <= size_bytes


def test_a_guessed_source_has_its_tower_apart_and_a_head_only_if_named_so(describe):
    sources = ("hf.co/u/Qwen3.6-27B-GGUF:Q6_K", "hf.co/u/Qwen3.6-27B-MTP-GGUF:Q6_K")
    found = describe("qwen3.6:27b", url=None, offline=True, sources=sources).variants[-2:]
    assert [variant.weights.draft_head_bytes > 0 for variant in found] == [False, True]
    for variant in found:
        assert variant.projector_bytes > variant.weights.projector_bytes == 0
        assert variant.weights.tied_output_bytes == 0
        assert "vision" in variant.capabilities
