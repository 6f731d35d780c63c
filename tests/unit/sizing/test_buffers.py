"""Buffers that depend on the build, the backend and where the layers are."""

from math import prod

import pytest

from ollama_deploy.models.architectures import ARCHITECTURES
from ollama_deploy.models.description import Tensor, weights_from_tensors
from ollama_deploy.sizing.buffers import (
    KvCache,
    backend_compute_bytes,
    compute_bytes,
    filled_bytes,
    host_compute_bytes,
    offload_compute_bytes,
    output_bytes,
    recurrent_state_bytes,
    split_compute_bytes,
)
from ollama_deploy.sizing.builds import Build
from ollama_deploy.sizing.engines import GO_ENGINE, Engine, Setting
from ollama_deploy.sizing.estimate import fit
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.units import MIB
from tests.oracle.models import MODELS
from tests.oracle.weightless import recorded_shapes
from tests.unit.sizing.builders import cards, keys_of, variant_of

LONG = Setting(131072, batch=1024)
NO_FLASH = Setting(16384, flash_attention=False)


def metadata_of(name, architecture=None, **changes):
    architecture = architecture or MODELS[name].architecture
    return {"general.architecture": architecture} | {
        f"{architecture}.{key}": tuple(value) if isinstance(value, list) else value
        for key, value in (MODELS[name].keys | changes).items()
    }


def cache_of(metadata, setting, version="0.40.16"):
    build = Build.of(Engine("ollama", version))
    return KvCache(Geometry(metadata, 0), setting, build=build)


def weights_of(name):
    sizes = {tensor: prod(shape) for tensor, shape in recorded_shapes(name).items()}
    tensors = (Tensor(tensor, elements, 2 * elements) for tensor, elements in sizes.items())
    return weights_from_tensors(tensors, metadata_of(name))


# The figures of the next two tests are llama-fit-params's (build 11669), in MiB, for files with a
# vocabulary of 250. Its scheduler and allocator were real; the cards were simulated.
@pytest.mark.parametrize(
    ("name", "setting", "card_mib", "host_mib"),
    [
        ("llama-3.1-8b", LONG, 1448, 1184),
        ("llama-3.1-8b", NO_FLASH, 1304, 224),
        ("gemma-3n-e2b", Setting(4096), 332, 79),
        ("mamba2", Setting(4096), 191, 50),
        ("linear-attention", Setting(4096), 649, 393),
        ("qwen3.6-27b", LONG, 1528, 1224),
        ("shared-indexers", LONG, 3320, 2288),
        ("indexed-blocks", LONG, 6430, 1270),
        ("indexed-hybrid", LONG, 2456, 1388),
        ("compressed", LONG, 1475, 610),
    ],
)
def test_two_cards_keep_copies_of_their_inputs(name, setting, card_mib, host_mib):
    cache = cache_of(metadata_of(name, vocab_size=250), setting)
    assert card_mib <= (compute_bytes(cache) + split_compute_bytes(cache)) / MIB < 2 * card_mib
    assert host_mib <= host_compute_bytes(cache, split=True) / MIB < 2 * host_mib


@pytest.mark.parametrize(
    ("name", "setting", "whole_layers", "card_mib"),
    [
        ("qwen3-next-80b", Setting(4096), False, 2078),
        ("qwen3.5-122b-a10b", LONG, False, 3408),
        ("gpt-oss-20b", Setting(4096), False, 574),
        ("gpt-oss-20b", NO_FLASH, True, 4174),
        ("olmo-3-7b", LONG, True, 2384),
        ("gemma-3-27b", LONG, True, 1689),
    ],
)
def test_what_is_in_ram_is_copied_to_read_a_prompt(name, setting, whole_layers, card_mib):
    cache = cache_of(metadata_of(name, vocab_size=250), setting)
    borrowed_bytes = offload_compute_bytes(cache, weights_of(name), whole_layers=whole_layers)
    assert compute_bytes(cache) / MIB < card_mib <= (compute_bytes(cache) + borrowed_bytes) / MIB


@pytest.mark.parametrize("release", ["0.30.0", "0.40.16"])
def test_a_batch_of_logits_is_counted_for_every_release(release):
    cache = cache_of(keys_of(vocab_size=262144), Setting(2048), release)
    assert compute_bytes(cache) > 4 * 512 * 262144


def test_an_embedders_outputs_are_in_its_total_but_not_on_the_gpu():
    chat, embedder = (
        SizedModel(variant_of(keys_of("qwen3", **keys)), Engine())
        for keys in ({}, {"pooling_type": 3})
    )
    setting = Setting(2048, batch=2048)
    more_bytes = embedder.load(setting).total_bytes - chat.load(setting).total_bytes
    plain, embedding = (fit(model, setting, cards(24)) for model in (chat, embedder))

    assert more_bytes > 4 * 2048 * 128256
    assert embedding.required_bytes == plain.required_bytes
    assert embedding.ram_bytes == plain.ram_bytes + more_bytes


def test_an_embedder_returns_a_batch_of_logits_to_ram():
    setting, shape = Setting(2048, batch=2048), {"vocab_size": 151669, "pooling_type": 3}
    vector_bytes, logits_bytes = 4 * 2048 * 4096, 4 * 2048 * 151669
    decoder = cache_of(keys_of("qwen3", **shape), setting)
    assert output_bytes(decoder) == vector_bytes + logits_bytes < host_compute_bytes(decoder)
    encoder = keys_of("bert", **shape)
    assert output_bytes(cache_of(encoder, setting, "0.33.0")) == vector_bytes + logits_bytes
    assert output_bytes(cache_of(encoder, setting)) == vector_bytes
    assert output_bytes(KvCache(decoder.geometry, setting, GO_ENGINE)) == 0
    assert output_bytes(cache_of(keys_of("qwen3"), setting)) == 0


@pytest.mark.parametrize(
    ("version", "backend", "is_fused"),
    [
        ("0.32.2", "cuda", False),
        ("0.33.0", "cuda", True),
        ("0.33.0", "vulkan", False),
        ("0.40.16", "vulkan", True),
    ],
)
def test_an_indexer_without_its_kernel_stores_the_scores_of_every_head(version, backend, is_fused):
    cache = cache_of(metadata_of("compressed"), Setting(65536), version)
    scores_bytes = 4 * 512 * 64 * 65536 // 4
    assert backend_compute_bytes(cache, backend) == (0 if is_fused else 2 * scores_bytes)


@pytest.mark.parametrize(
    ("architecture", "releases"),
    [
        ("qwen35", ["0.30.0", "0.32.6", "0.33.0"]),
        ("qwen35moe", ["0.30.0", "0.32.6", "0.33.0"]),
        ("qwen3next", ["0.33.0"]),
        ("deepseek2", ["0.33.0"]),
        ("glm4moe", []),
        ("llama", []),
    ],
)
def test_a_head_drafts_only_in_releases_that_can_run_it(architecture, releases):
    caches = {v: cache_of(keys_of(architecture), LONG, v) for v in ("0.30.0", "0.32.6", "0.33.0")}
    assert [v for v, cache in caches.items() if cache.build.can_draft(cache.geometry)] == releases


def test_compressed_layers_fill_a_cell_for_several_tokens():
    geometry = Geometry(metadata_of("compressed"), 0)
    cells = 6 * 128 * 512 + 2 * 65536 // 4 * (512 + 128) + 2 * 65536 // 128 * 512
    assert filled_bytes(geometry, 65536, "f16") == 2 * cells


@pytest.mark.parametrize(("trained_context", "indexers"), [(202752, 78), (1048576, 21)])
def test_glm_shares_its_indexers_from_5_2(trained_context, indexers):
    keys = metadata_of("shared-indexers", block_count=78, context_length=trained_context)
    assert (
        sum(n for shape, n in Geometry(keys, 0).attention.items() if shape.for_indexer) == indexers
    )


# What the engine knows of these without being told. Nothing else in a file would reveal it.
STATED = {
    "linear-attention": {"full_attention_interval": 8},
    "gemma-3n-e2b": {"embedding_length_per_layer_input": 256, "altup.num_inputs": 4},
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("setting", [Setting(256), Setting(65536, 3, "q8_0", 2048), NO_FLASH])
def test_the_expensive_case_covers_a_known_shape_under_a_new_name(name, setting):
    def size_bytes(architecture):
        cache = cache_of(metadata_of(name, architecture, **STATED.get(name, {})), setting)
        state_bytes = recurrent_state_bytes(cache.geometry, setting.parallel)
        return cache.size_bytes(cache.geometry.attention) + state_bytes + compute_bytes(cache)

    assert "new" not in ARCHITECTURES
    assert size_bytes("new") >= size_bytes(None)
