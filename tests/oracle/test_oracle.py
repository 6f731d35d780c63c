"""Our sizes against llama.cpp's own, from the same file."""

import random
from collections import Counter

import pytest

from ollama_deploy.models.architectures import ARCHITECTURES, LEFT_TO_EXPENSIVE_CASE
from ollama_deploy.models.describe import describe_model
from ollama_deploy.sizing.buffers import KvCache, compute_bytes
from ollama_deploy.sizing.builds import Build
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.geometry import Attention
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.units import MIB
from tests.oracle.engine import allocation, architectures, refusal
from tests.oracle.models import MODELS
from tests.oracle.weightless import recorded_shapes, write_weightless

SETTINGS_FOR_EACH_MODEL = 8
# Elements for each token that the first builds of qwen4exp cache, and this one does not: in each
# of two indexers, a key and a value of 128 + 256 against two keys of 128.
SURPLUS_ELEMENTS = {"indexed-hybrid": 2 * 128}
FEW_WORDS = 250


def written(name, directory, vocab_size=None):
    model, path = MODELS[name], directory / "model.gguf"
    resized = {model.keys["vocab_size"]: vocab_size} if vocab_size else {}
    shapes = {
        tensor: [resized.get(side, side) for side in shape]
        for tensor, shape in recorded_shapes(name).items()
    }
    keys = model.keys | {"vocab_size": vocab_size or model.keys["vocab_size"]}
    write_weightless(path, model.architecture, keys, shapes)
    return path, SizedModel(describe_model(str(path)).variants[0], Engine("llama.cpp"))


def seeded_settings(seed, model):
    """Contexts from under one window to the trained length, and seldom a multiple of 256."""
    choose = random.Random(seed)
    for _ in range(SETTINGS_FOR_EACH_MODEL):
        setting = Setting(
            context=int(2 ** choose.uniform(8, 18)),
            parallel=choose.choice((1, 1, 2, 3, 4, 8)),
            cache_type=choose.choice(("f16", "q8_0", "q4_0")),
            batch=choose.choice((128, 512, 512, 1000, 2048)),
            flash_attention=choose.random() < 0.8,
        )
        yield setting._replace(cache_type="f16") if model.obstacle(setting) else setting


@pytest.mark.parametrize("name", MODELS)
def test_cache_and_state_match_to_a_mebibyte(name, tmp_path):
    path, model = written(name, tmp_path)
    assert model.geometry.known
    for setting in seeded_settings(name, model):
        load, engine = model.load(setting), allocation(path, setting)
        surplus = Counter([Attention(1, SURPLUS_ELEMENTS.get(name, 0), 0)])
        surplus_bytes = load.cache.size_bytes(surplus)
        ours = (load.kv_cache_bytes + load.recurrent_state_bytes - surplus_bytes) / MIB
        assert abs(ours - engine.cache_and_state) <= 1, setting


@pytest.mark.parametrize("name", MODELS)
def test_the_total_covers_the_engines_buffers(name, tmp_path):
    path, model = written(name, tmp_path)
    for setting in (Setting(4096), Setting(65536, 2, batch=2048)):
        load, engine = model.load(setting), allocation(path, setting)
        tied_bytes = model.variant.weights.tied_output_bytes
        assert (load.weights_bytes + tied_bytes) / MIB >= engine.weights, setting
        assert load.compute_bytes / MIB >= engine.compute, setting


@pytest.mark.parametrize("name", MODELS)
def test_without_logits_the_compute_buffer_is_still_covered(name, tmp_path):
    """llama-fit-params always reserves a batch of them, so here there are next to no words."""
    path, model = written(name, tmp_path, FEW_WORDS)
    for setting in (Setting(1024), Setting(131072), Setting(8192, flash_attention=False)):
        cache = KvCache(model.geometry, setting, build=Build.of(Engine()))
        assert compute_bytes(cache) / MIB >= allocation(path, setting).compute, setting


@pytest.mark.parametrize("name", ["heads-by-layer", "jamba", "llama-4-scout-17b"])
def test_logits_that_only_just_make_the_peak_are_covered(name, tmp_path):
    path, model = written(name, tmp_path, 64001)
    assert model.load(Setting(1024)).compute_bytes / MIB > allocation(path, Setting(1024)).compute


def test_every_architecture_of_the_engine_is_sized_or_left_to_the_expensive_case():
    names = architectures()
    assert names - ARCHITECTURES.keys() == LEFT_TO_EXPENSIVE_CASE
    assert {model.architecture for model in MODELS.values()} <= names


@pytest.mark.parametrize(
    ("name", "setting", "complaint"),
    [
        ("head-of-80", Setting(4096, cache_type="q8_0"), "does not divide"),
        ("llama-3.1-8b", Setting(4096, cache_type="q4_0", flash_attention=False), "flash_attn"),
    ],
)
def test_what_we_rule_out_the_engine_refuses(name, setting, complaint, tmp_path):
    path, model = written(name, tmp_path)
    assert model.obstacle(setting)
    assert complaint in refusal(path, setting)
    assert refusal(path, setting._replace(cache_type="f16")) is None
