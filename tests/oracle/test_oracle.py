"""Our sizes against llama.cpp's own, from the same file."""

import random

import pytest

from ollama_deploy.models.describe import describe_model
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.units import MIB
from tests.oracle.engine import allocation, refusal
from tests.oracle.models import MODELS
from tests.oracle.weightless import recorded_shapes, write_weightless

SETTINGS_FOR_EACH_MODEL = 8
# We give 95.5 MiB against 96. Of that, 62.5 is a whole batch of logits, which llama-fit-params
# reserves and llama-server does not.
SHORTFALL_MIB = {"head-of-80": 1}


def written(name, directory):
    model = MODELS[name]
    path = directory / "model.gguf"
    write_weightless(path, model.architecture, model.keys, recorded_shapes(name))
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
        ours = (load.kv_cache_bytes + load.recurrent_state_bytes) / MIB
        assert abs(ours - engine.cache_and_state) <= 1, setting


@pytest.mark.parametrize("name", MODELS)
def test_the_total_covers_the_engines_buffers(name, tmp_path):
    path, model = written(name, tmp_path)
    for setting in (Setting(4096), Setting(65536, 2, batch=2048)):
        load, engine = model.load(setting), allocation(path, setting)
        tied_bytes = model.variant.weights.tied_output_bytes
        assert (load.weights_bytes + tied_bytes) / MIB >= engine.weights, setting
        assert load.compute_bytes / MIB >= engine.compute - SHORTFALL_MIB.get(name, 0), setting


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
