"""The models that are put to the engine: at least one for each way of keeping context.

Those named with a size have a published model's dimensions. The others are made up.
"""

from typing import Any, NamedTuple


class Model(NamedTuple):
    architecture: str
    keys: dict[str, Any]  # without the architecture's prefix
    optional_tensors: tuple[str, ...] = ()  # which the engine uses, but would never ask for


def _model(architecture, layers, width, ffn, heads, kv_heads, vocabulary, *more, tensors=()):
    keys = {
        "block_count": layers,
        "context_length": 262144,
        "embedding_length": width,
        "feed_forward_length": ffn,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "vocab_size": vocabulary,
    }
    for part in more:
        keys |= part
    return Model(architecture, keys, tensors)


def _head(key_length, value_length=None):
    return {
        "attention.key_length": key_length,
        "attention.value_length": value_length or key_length,
    }


def _window(tokens, pattern=None):
    listed = {} if pattern is None else {"attention.sliding_window_pattern": pattern}
    return {"attention.sliding_window": tokens} | listed


def _experts(count, used, width):
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": width}


def _ssm(inner, state, groups, rank):
    sizes = {"inner_size": inner, "state_size": state, "group_count": groups}
    sizes |= {"time_step_rank": rank, "conv_kernel": 4}
    return {f"ssm.{name}": size for name, size in sizes.items()}


def _latent(query_rank, key_length, value_length):
    return _head(576, 512) | {
        "attention.q_lora_rank": query_rank,
        "attention.kv_lora_rank": 512,
        "attention.key_length_mla": key_length,
        "attention.value_length_mla": value_length,
        "rope.dimension_count": 64,
    }


def _indexer(heads, top_k, **more):
    sizes = {"head_count": heads, "key_length": 128, "top_k": top_k} | more
    return {f"attention.indexer.{name}": size for name, size in sizes.items()}


def _only(layers, chosen, value, otherwise=0):
    return [value if layer in chosen else otherwise for layer in range(layers)]


_SHARED = {"expert_shared_count": 1, "leading_dense_block_count": 1}
_MROPE = {"rope.dimension_sections": [11, 11, 10, 0], "rope.dimension_count": 64}
_GEMMA4 = _head(512) | {"attention.key_length_swa": 256, "attention.value_length_swa": 256}
_LOGITS = {"logit_scale": 0.25}
_SIGMOID = {"expert_gating_func": 2}
_STREAMS = {
    "hyper_connection.count": 4,
    "hyper_connection.sinkhorn_iterations": 2,
    "hyper_connection.epsilon": 1e-6,
}
_OUTPUT = ("output.weight",)
_DELTA_NET = _OUTPUT + tuple(
    f"blk.{layer}.attn_{name}.weight"
    for layer in range(64)
    for name in ("qkv", "gate")
    if layer % 4 != 3
)
# The engine takes a file without the first for a draft alone, and without the second for a trunk.
_TRUNK = ("blk.0.attn_norm.weight",)
_TRUNK_AND_PREDICTION = (*_TRUNK, "blk.6.nextn.eh_proj.weight")
_INDEXERS = tuple(
    f"blk.{layer}.indexer.{name}"
    for layer in (0, 1, 2, 6)
    for name in ("k_norm.weight", "k_norm.bias", "proj.weight", "attn_k.weight", "attn_q_b.weight")
)
_MAMBA = tuple(f"blk.{layer}.ssm_conv1d.bias" for layer in range(48))
_NEMOTRON_ATTENTION = {5, 12, 19, 26, 33, 42}
_NEMOTRON_FFN = {1, 3, 6, 8, 10, 13, 15, 17, 20, 22, 24, 27, 29, 31, 34, 36, 38, 40, 43, 45, 47}

# fmt: off
MODELS = {
    # Every layer attends to everything.
    "llama-3.1-8b": _model("llama", 32, 4096, 14336, 32, 8, 128256, tensors=_OUTPUT),
    "qwen3-30b-a3b": _model("qwen3moe", 48, 2048, 6144, 32, 4, 151936, _head(128),
                            _experts(128, 8, 768), tensors=_OUTPUT),
    "heads-by-layer": _model("openelm", 4, 1280, [768, 1024, 1280, 1536], [12, 12, 16, 20],
                             [3, 3, 4, 5], 32000, _head(64)),
    "ignored-window": _model("phi3", 8, 3072, 8192, 32, 32, 32064, _window(2047),
                             tensors=tuple(f"blk.{n}.attn_qkv.weight" for n in range(8))),
    "head-of-80": _model("qwen3", 4, 2560, 6912, 32, 8, 32000),
    "prediction-layer": _model("glm4moe", 7, 4096, 10944, 96, 8, 151552, _head(128), _SHARED,
                               _experts(128, 8, 1408), {"nextn_predict_layers": 1},
                               tensors=_TRUNK_AND_PREDICTION),
    # Windows and chunks.
    "gemma-2-9b": _model("gemma2", 42, 3584, 14336, 16, 8, 256000, _head(256)),
    "gemma-3-27b": _model("gemma3", 62, 5376, 21504, 32, 16, 262208, _head(128), _window(1024)),
    "gemma-3n-e2b": _model("gemma3n", 30, 2048, 8192, 8, 2, 262144, _head(256), _window(512)),
    "gemma-4-e4b": _model("gemma4", 42, 2560, 10240, 8, 2, 262144, _GEMMA4,
                          _window(512, ([True] * 5 + [False]) * 7),
                          {"attention.shared_kv_layers": 18,
                           "embedding_length_per_layer_input": 256}),
    "narrow-full-layers": _model("gemma4", 12, 5376, 21504, 32, ([16] * 5 + [4]) * 2, 262144,
                                 _GEMMA4, _window(1024, ([True] * 5 + [False]) * 2),
                                 {"embedding_length_per_layer_input": 0}),
    "gpt-oss-20b": _model("gpt-oss", 24, 2880, 2880, 64, 8, 201088, _head(64), _window(128),
                          _experts(32, 4, 2880)),
    "llama-4-scout-17b": _model("llama4", 48, 5120, 16384, 40, 8, 202048, _experts(16, 1, 8192),
                                {"interleave_moe_layer_step": 1}, tensors=_OUTPUT),
    "command-r-7b": _model("cohere2", 32, 4096, 14336, 32, 8, 256000, _window(4096), _LOGITS),
    "olmo-3-7b": _model("olmo2", 32, 4096, 11008, 32, 32, 100278, _window(4096)),
    "exaone-4-32b": _model("exaone4", 64, 5120, 27392, 40, 8, 102400),
    "full-layer-first": _model("smallthinker", 10, 1536, 768, 12, 2, 151936, _window(2048),
                               _experts(32, 4, 768), {"expert_gating_func": 1}),
    "period-in-the-file": _model("gemma3", 10, 1152, 6912, 4, 1, 262144, _head(256),
                                 _window(512, 3)),
    # Latent attention.
    "glm-4.7-flash-30b": _model("deepseek2", 47, 2048, 10240, 20, 1, 154880, _SHARED,
                                _latent(768, 256, 256), _experts(64, 4, 1536), tensors=_OUTPUT),
    "converted-before-mla": _model("deepseek2", 6, 2048, 10944, 16, 16, 102400, _head(192, 128),
                                   _SHARED, _experts(64, 6, 1408),
                                   {"attention.kv_lora_rank": 512, "attention.q_lora_rank": 1536,
                                    "rope.dimension_count": 64}),
    # Sparse attention.
    "an-indexer-in-each-layer": _model("deepseek32", 4, 7168, 18432, 128, 1, 129280, _SHARED,
                                       _latent(1536, 192, 128), _experts(256, 8, 2048), _SIGMOID,
                                       _indexer(64, 2048), tensors=_TRUNK),
    "shared-indexers": _model("glm-dsa", 8, 6144, 12288, 64, 1, 154880, _SHARED,
                              _latent(2048, 256, 256), _experts(256, 8, 2048), _indexer(32, 2048),
                              {"context_length": 1048576}, tensors=_TRUNK + _INDEXERS),
    "indexed-blocks": _model("minimax-m3", 4, 6144, 12288, 64, 4, 200064, _head(128), _SHARED,
                             _experts(128, 4, 3072), _SIGMOID, {"rope.dimension_count": 64},
                             _indexer(4, 16, block_size=128, local_blocks=1)),
    "indexed-or-windowed": _model("dots3note", 5, 5120, 13824, [128, 64, 64, 64, 128], 1, 152064,
                                  _SHARED, _latent(1024, 192, 128), _experts(256, 8, 1536),
                                  _SIGMOID, _window(513, [False, True, True, True, False]),
                                  _indexer(64, 2048, types=[True, False, False, False, True]),
                                  {"attention.kv_lora_rank_swa": 1024, "rope.freq_base_swa": 5e4,
                                   "attention.key_length_swa": 1088,
                                   "attention.value_length_swa": 1024,
                                   "attention.key_length_mla_swa": 256,
                                   "attention.value_length_mla_swa": 128,
                                   "rope.dimension_count_swa": 64}),
    "compressed": _model("deepseek4", 6, 4096, 2048, 64, 1, 129280, _head(512), _window(128),
                         _experts(256, 6, 2048), _indexer(64, 512), _STREAMS,
                         {"attention.compress_ratios": [0, 0, 4, 128, 4, 128],
                          "attention.q_lora_rank": 1024, "attention.output_group_count": 8,
                          "attention.output_lora_rank": 1024, "rope.dimension_count": 64,
                          "attention.compress_rope_freq_base": 16e4, "hash_layer_count": 0,
                          "expert_shared_count": 1, "expert_weights_scale": 1.5,
                          "expert_weights_norm": True, "expert_gating_func": 4,
                          "swiglu_clamp_exp": 10.0}, tensors=_TRUNK),
    "pooled-indexer": _model("glm5-next", 8, 4096, 12288, 64, _only(8, {3, 7}, 1), 154880, _SHARED,
                             _latent(1536, 256, 256), _head(512), _experts(288, 8, 2048),
                             _indexer(32, 2048, kpool=4), _STREAMS,
                             {"rope.dimension_count": 0, "ssm.conv_kernel": 4, "kda.head_dim": 128},
                             tensors=_TRUNK),
    "indexed-hybrid": _model("qwen4exp", 8, 2560, 0, 24, 2, 248320, _head(256), _MROPE, _STREAMS,
                             _experts(512, 10, 640), _ssm(6144, 128, 16, 48), _indexer(4, 2048),
                             {"expert_shared_feed_forward_length": 640,
                              "hyper_connection.low_rank": 320,
                              "attention.compress_ratios": _only(8, {3, 7}, 4)},
                             tensors=(*_DELTA_NET, "blk.0.hc_attn_norm.weight")),
    # Recurrent layers, with or without attention.
    "qwen3.5-122b-a10b": _model("qwen35moe", 48, 3072, 0, 32, 2, 248320, _head(256), _MROPE,
                                _experts(256, 8, 1024), _ssm(8192, 128, 16, 64),
                                {"expert_shared_feed_forward_length": 1024,
                                 "full_attention_interval": 4}, tensors=_DELTA_NET),
    "qwen3.6-27b": _model("qwen35", 64, 5120, 17408, 24, 4, 248320, _head(256), _MROPE,
                          _ssm(6144, 128, 16, 48), tensors=_DELTA_NET),
    "qwen3-next-80b": _model("qwen3next", 48, 2048, 5120, 16, 2, 151936, _head(256),
                             _experts(512, 10, 512), _ssm(4096, 128, 16, 32),
                             {"expert_shared_feed_forward_length": 512}, tensors=_DELTA_NET),
    "feed-forward-layers": _model("nemotron_h", 48, 2688, _only(48, _NEMOTRON_FFN, 1856), 32,
                                  _only(48, _NEMOTRON_ATTENTION, 2), 131072, _head(128),
                                  _ssm(4096, 128, 8, 64), tensors=_MAMBA),
    "granite-4-h-3b": _model("granitehybrid", 40, 2048, 8192, 32, _only(40, {5, 15, 25, 35}, 8),
                             100352, _ssm(4096, 128, 1, 64), _LOGITS, tensors=_MAMBA),
    "lfm2-1.2b": _model("lfm2", 16, 2048, 8192, 32, _only(16, {2, 5, 8, 10, 12, 14}, 8), 65536,
                        {"shortconv.l_cache": 3}),
    "windowed-hybrid": _model("lfm2", 6, 2048, 8192, 32, _only(6, {2, 5}, 8), 65536,
                              {"shortconv.l_cache": 3}, _window(1024)),
    "jamba": _model("jamba", 16, 2560, 8192, 20, _only(16, {7}, 1), 65536, _ssm(5120, 16, 0, 160)),
    "both-in-each-layer": _model("falcon-h1", 8, 2048, 4608, 8, 2, 65537, _head(128),
                                 _ssm(3072, 256, 1, 48), tensors=_MAMBA),
    "linear-attention": _model("minimax-01", 9, 6144, 9216, 64, 8, 200064, _head(128),
                               _experts(32, 2, 9216),
                               {"residual_scale": 3.5, "rope.dimension_count": 64}),
    "mamba2": _model("mamba2", 24, 2560, 0, 80, 0, 50288, _ssm(5120, 128, 1, 80)),
    "rwkv7": _model("rwkv7", 12, 2048, 8192, 0, 0, 65536,
                    {"wkv.head_size": 64, "attention.decay_lora_rank": 96,
                     "attention.iclr_lora_rank": 96, "attention.gate_lora_rank": 256,
                     "attention.value_residual_mix_lora_rank": 64},
                    tensors=tuple(f"blk.{n}.time_mix_lerp_fused.weight" for n in range(12))),
    # Encoders, which keep nothing.
    "embedding-gemma-300m": _model("gemma-embedding", 24, 768, 1152, 3, 1, 262144, _head(256),
                                   _window(512), {"pooling_type": 1, "attention.causal": False}),
}
# fmt: on
