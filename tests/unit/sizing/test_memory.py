"""One load: what the oracle cannot be asked about, such as Ollama's spellings and older runners."""

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.models.describe import describe_model
from ollama_deploy.models.description import Tensor, weights_from_tensors
from ollama_deploy.sizing.engines import Engine, Setting
from ollama_deploy.sizing.estimate import fit
from ollama_deploy.sizing.loads import SizedModel
from ollama_deploy.sizing.notes import estimate_notes
from ollama_deploy.units import GIB, MIB
from tests.unit.sizing.builders import cards, estimate, keys_of, variant_of

OLD_OLLAMA = Engine("ollama", "0.24.0")
LLAMA_CPP = Engine("llama.cpp")
DELTA_NET = {
    "ssm__conv_kernel": 4,
    "ssm__inner_size": 4096,
    "ssm__state_size": 128,
    "ssm__group_count": 16,
}
LAYER_MIB = 128  # one of keys_of's layers, at 32K tokens in f16


def cache_mib(keys, setting=None, engine=None):
    return estimate(variant_of(keys), setting or Setting(32768), engine).kv_cache_bytes / MIB


def test_the_strix_halo_write_ups_load():
    (listed,) = describe_model("qwen3.5:122b-a10b", offline=True).variants
    variant = variant_of(listed.metadata, int(122.11e9 * 5.01 / 8), vocab_size=listed.vocab_size)
    result = estimate(variant, Setting(262144, cache_type="q8_0"))
    assert (result.kv_cache_bytes + result.recurrent_state_bytes) // MIB == 3413
    assert result.total_bytes == pytest.approx(81.5e9, rel=0.02)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (keys_of("gptoss", attention__sliding_window=128),
         keys_of("gpt-oss", attention__sliding_window=128)),
        (keys_of("olmo3", attention__sliding_window=4096),
         keys_of("olmo2", attention__sliding_window=4096)),
        (keys_of("qwen35", attention__head_count_kv=(0, 0, 0, 8) * 8, **DELTA_NET),
         keys_of("qwen35", full_attention_interval=4, **DELTA_NET)),
        (keys_of("glm4moelite", attention__kv_lora_rank=512, rope__dimension_count=64),
         keys_of("deepseek2", attention__head_count_kv=1, attention__key_length=576,
                 attention__value_length=512, attention__key_length_mla=256)),
        (keys_of("gemma3", pooling_type=1), keys_of("gemma-embedding", pooling_type=1)),
    ],
    ids=lambda keys: keys["general.architecture"],
)  # fmt: skip
def test_ollamas_spellings_are_sized_like_llama_cpps(ours, theirs):
    first, second = (estimate(variant_of(keys), Setting(32768)) for keys in (ours, theirs))
    assert first.kv_cache_bytes == second.kv_cache_bytes < 32 * LAYER_MIB * MIB
    assert first.recurrent_state_bytes == second.recurrent_state_bytes


def test_an_unknown_architecture_gets_no_saving_and_says_so():
    savings = {"attention__sliding_window": 512, "attention__shared_kv_layers": 16}
    keys = keys_of("novel", nextn_predict_layers=1, **savings, **DELTA_NET)
    model = SizedModel(variant_of(keys), Engine())
    assert cache_mib(keys) == 32 * LAYER_MIB
    assert model.geometry.recurrent_layers == 32
    assert "unknown architecture, 'novel'" in next(estimate_notes(model, Setting(32768), None))


def test_a_looped_model_caches_each_pass():
    assert cache_mib(keys_of("nanbeige", num_loops=2)) == 64 * LAYER_MIB


def test_only_layers_with_an_indexer_cache_an_index():
    latent = {"attention__key_length_mla": 128, "attention__indexer__key_length": 128}
    keys = keys_of("glm-dsa", attention__indexer__types=(1, 0, 0, 0) * 8, **latent)
    assert cache_mib(keys) == 32 * LAYER_MIB / 2 + 8 * 128 * 2 * 32768 / MIB


def test_ollama_caps_context_and_slots_and_llama_cpp_does_not():
    variant = variant_of(keys_of("qwen35", **DELTA_NET))
    asked = Setting(262144, parallel=4)
    ollama, llama_cpp = estimate(variant, asked), estimate(variant, asked, LLAMA_CPP)
    assert (ollama.context, ollama.parallel) == (131072, 1)
    assert (llama_cpp.context, llama_cpp.parallel) == (262144, 4)
    assert llama_cpp.kv_cache_bytes == 8 * ollama.kv_cache_bytes


@pytest.mark.parametrize(
    ("family", "version", "slots"),
    [("qwen35", "0.17.0", 4), ("qwen35", "0.17.1", 1), ("lfm2", "0.40.16", 1), ("x", "0.33", 4)],
)
def test_one_slot_families_go_by_the_registrys_family_and_the_version(family, version, slots):
    variant = variant_of(keys_of(), family=family)
    assert estimate(variant, Setting(4096, 4), Engine("ollama", version)).parallel == slots


def test_old_ollama_falls_back_to_f16_where_new_ollama_would_fail():
    asked = Setting(4096, cache_type="q8_0")
    assert estimate(variant_of(keys_of("gemma2")), asked, OLD_OLLAMA).kv_cache_type == "f16"
    assert estimate(variant_of(keys_of("gemma2")), asked).kv_cache_type == "q8_0"
    assert "flash attention" in SizedModel(variant_of(keys_of("grok")), Engine()).obstacle(asked)


@pytest.mark.parametrize(
    ("architecture", "engine", "windowed_cells"),
    [("gpt-oss", Engine(), 768), ("gpt-oss", OLD_OLLAMA, 4608), ("gemma2", OLD_OLLAMA, 32768)],
)
def test_each_runner_keeps_its_own_share_of_a_window(architecture, engine, windowed_cells):
    keys = keys_of(architecture, attention__sliding_window=128)
    assert cache_mib(keys, engine=engine) == 16 * LAYER_MIB * (1 + windowed_cells / 32768)


def test_tensors_are_split_between_gpu_and_host():
    sizes = {"token_embd.weight": 100, "blk.0.a": 20, "blk.0.b": 20, "v.blk.0.a": 7, "mm.0": 2}
    weights = weights_from_tensors([Tensor(name, 1, size) for name, size in sizes.items()], {})
    assert (weights.total_bytes, weights.projector_bytes) == (149, 9)
    assert (weights.input_bytes, weights.tied_output_bytes) == (100, 100)


def test_a_projector_counts_and_raises_the_least_context():
    plain, seeing = variant_of(keys_of()), variant_of(keys_of(), projector_bytes=GIB)
    assert estimate(seeing, Setting(512)).context == 2048
    needed = [fit(SizedModel(v, Engine()), Setting(4096), cards(24)) for v in (plain, seeing)]
    assert needed[1].required_bytes - needed[0].required_bytes == GIB


def test_a_draft_counts_only_when_ollama_would_load_it():
    def draft_bytes(keys, engine=None, **fields):
        return estimate(variant_of(keys, **fields), Setting(32768), engine).draft_bytes

    draft, on = variant_of(keys_of(block_count=2), GIB), {"draft_num_predict": 3}
    assert draft_bytes(keys_of(), draft=draft) > GIB + 2 * LAYER_MIB * MIB
    assert draft_bytes(keys_of(), draft=draft, parameters={"draft_num_predict": 0}) == 0
    assert draft_bytes(keys_of(), OLD_OLLAMA, draft=draft) == 0
    assert draft_bytes(keys_of(nextn_predict_layers=1)) == 0
    assert draft_bytes(keys_of(nextn_predict_layers=1), parameters=on) > LAYER_MIB * MIB
    assert draft_bytes(keys_of("qwen35", **DELTA_NET), parameters=on) > LAYER_MIB * MIB


def test_the_longest_context_fits_and_one_step_more_does_not():
    model, card = SizedModel(variant_of(keys_of()), Engine()), cards(12)
    longest = fit(model, Setting(4096), card).max_context
    assert fit(model, Setting(longest), card).fits
    assert not fit(model, Setting(longest + 1), card).fits


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"block_count": None}, "gives no llama.block_count"),
        ({"block_count": 10**6}, "claims 1000000 layers"),
        ({"attention__head_count": 0}, "gives no llama.attention.head_count"),
        ({"attention__head_count_kv": -1}, "gives -1 for"),
        ({"embedding_length": "wide"}, "gives 'wide' for"),
    ],
)
def test_impossible_keys_are_named(changes, complaint):
    with pytest.raises(BadInputError, match=complaint):
        cache_mib(keys_of(**changes))
