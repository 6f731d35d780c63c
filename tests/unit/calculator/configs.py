"""Configurations in Hugging Face's form, written from the models' figures.

Those of `CONFIGS` are for the models of the same name in tests/oracle.
"""


def _config(model_type, layers, width, ffn, heads, kv_heads, vocabulary, **more):
    return {
        "model_type": model_type,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": 131072,
    } | more


def _nested(model_type, text):
    vision = {"num_hidden_layers": 27, "hidden_size": 1152, "num_attention_heads": 16}
    return {"model_type": model_type, "text_config": text, "vision_config": vision}


def _windows(period, layers):
    return (["sliding_attention"] * (period - 1) + ["full_attention"]) * (layers // period)


def _delta_net(value_heads):
    return {
        "head_dim": 256,
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": value_heads,
    }


# fmt: off
CONFIGS = {
    "llama-3.1-8b": _config("llama", 32, 4096, 14336, 32, 8, 128256, torch_dtype="bfloat16"),
    "qwen3-30b-a3b": _config("qwen3_moe", 48, 2048, 6144, 32, 4, 151936, head_dim=128,
                             num_experts=128, num_experts_per_tok=8, moe_intermediate_size=768,
                             sliding_window=None, use_sliding_window=False),
    "ignored-window": _config("phi3", 8, 3072, 8192, 32, 32, 32064, sliding_window=2047),
    "prediction-layer": _config("glm4_moe", 6, 4096, 10944, 96, 8, 151552, head_dim=128,
                                num_nextn_predict_layers=1),
    "gemma-2-9b": _config("gemma2", 42, 3584, 14336, 16, 8, 256000, sliding_window=4096),
    # It leaves out all that equals a default: the pattern, the vocabulary and the trained length.
    "gemma-3-27b": _nested("gemma3", {
        "model_type": "gemma3_text", "num_hidden_layers": 62, "hidden_size": 5376, "head_dim": 128,
        "intermediate_size": 21504, "num_attention_heads": 32, "num_key_value_heads": 16,
        "sliding_window": 1024}),
    "period-in-the-file": _config("gemma3_text", 10, 1152, 6912, 4, 1, 262144, sliding_window=512,
                                  sliding_window_pattern=3),
    "gemma-3n-e2b": _nested("gemma3n", _config(
        "gemma3n_text", 30, 2048, [8192] * 30, 8, 2, 262144, num_kv_shared_layers=10,
        layer_types=_windows(5, 30))),
    "gemma-4-e4b": _nested("gemma4", _config(
        "gemma4_text", 42, 2560, 10240, 8, 2, 262144, layer_types=_windows(6, 42),
        num_kv_shared_layers=18, num_global_key_value_heads=None, attention_k_eq_v=False)),
    "narrow-full-layers": _config("gemma4_text", 12, 5376, 21504, 32, 16, 262144,
                                  sliding_window=1024, layer_types=_windows(6, 12),
                                  num_global_key_value_heads=4, attention_k_eq_v=True),
    "gpt-oss-20b": _config("gpt_oss", 24, 2880, 2880, 64, 8, 201088, head_dim=64,
                           sliding_window=128, layer_types=_windows(2, 24), num_local_experts=32,
                           experts_per_token=4, quantization_config={"quant_method": "mxfp4"}),
    "llama-4-scout-17b": _nested("llama4", _config(
        "llama4_text", 48, 5120, 8192, 40, 8, 202048, intermediate_size_mlp=16384,
        num_local_experts=16, num_experts_per_tok=1, attention_chunk_size=8192)),
    "command-r-7b": _config("cohere2", 32, 4096, 14336, 32, 8, 256000, sliding_window=4096,
                            sliding_window_pattern=4),
    "olmo-3-7b": _config("olmo3", 32, 4096, 11008, 32, 32, 100278, sliding_window=4096,
                         layer_types=_windows(4, 32)),
    "exaone-4-32b": _config("exaone4", 64, 5120, 27392, 40, 8, 102400, sliding_window=4096,
                            sliding_window_pattern="LLLG"),
    "glm-4.7-flash-30b": _config("glm4_moe_lite", 47, 2048, 10240, 20, 20, 154880, q_lora_rank=768,
                                 kv_lora_rank=512, qk_rope_head_dim=64, qk_nope_head_dim=192,
                                 v_head_dim=256, n_routed_experts=64, num_experts_per_tok=4,
                                 n_shared_experts=1, moe_intermediate_size=1536,
                                 first_k_dense_replace=1),
    "qwen3.5-122b-a10b": _nested("qwen3_5_moe", _config(
        "qwen3_5_moe_text", 48, 3072, None, 32, 2, 248320, **_delta_net(64), num_experts=256,
        num_experts_per_tok=8, moe_intermediate_size=1024, shared_expert_intermediate_size=1024,
        layer_types=(["linear_attention"] * 3 + ["full_attention"]) * 12)),
    "qwen3-next-80b": _config("qwen3_next", 48, 2048, 5120, 16, 2, 151936, **_delta_net(32),
                              full_attention_interval=4),
    "feed-forward-layers": _config(
        "nemotron_h", 48, 2688, 1856, 32, 2, 131072, head_dim=128, mamba_num_heads=64,
        mamba_head_dim=64, ssm_state_size=128, n_groups=8, conv_kernel=4, expand=2,
        hybrid_override_pattern="MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEME"),
    "granite-4-h-3b": _config(
        "granitemoehybrid", 40, 2048, 8192, 32, 8, 100352, mamba_d_state=128, mamba_n_groups=1,
        mamba_expand=2, layer_types=(["mamba"] * 5 + ["attention"] + ["mamba"] * 4) * 4),
    "lfm2-1.2b": _config("lfm2", 16, 2048, 8192, 32, 8, 65536, conv_L_cache=3,
                         full_attn_idxs=[2, 5, 8, 10, 12, 14]),
    "jamba": _config("jamba", 16, 2560, 8192, 20, 1, 65536, attn_layer_period=14,
                     attn_layer_offset=7, mamba_d_state=16),
    "both-in-each-layer": _config("falcon_h1", 8, 2048, 4608, 8, 2, 65537, head_dim=128,
                                  mamba_d_ssm=3072, mamba_d_state=256, mamba_n_groups=1),
    "mamba2": {"model_type": "mamba2", "num_hidden_layers": 24, "hidden_size": 2560,
               "state_size": 128, "n_groups": 1, "expand": 2},
    "rwkv7": {"model_type": "rwkv7", "num_hidden_layers": 12, "hidden_size": 2048, "head_dim": 64},
}

_GEMMA_4 = {"sliding_window": 1024, "attention_k_eq_v": True, "max_position_embeddings": 262144}
_GEMMA_4_TOWER = {"vision_config": {
    "model_type": "gemma4_vision", "num_hidden_layers": 27, "hidden_size": 1152,
    "intermediate_size": 4304, "patch_size": 16}}
_NEMOTRON = {"head_dim": 128, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8,
             "n_shared_experts": 1}
_STEP = {"head_dim": 128, "sliding_window": 512, "moe_intermediate_size": 1280,
         "share_expert_dim": 1280, "num_nextn_predict_layers": 3,
         "layer_types": (["full_attention"] + ["sliding_attention"] * 3) * 12}
_GLM_5 = _config("glm_moe_dsa", 78, 6144, 12288, 64, 64, 154880, head_dim=64, q_lora_rank=2048,
                 kv_lora_rank=512, qk_nope_head_dim=192, qk_rope_head_dim=64, v_head_dim=256,
                 index_head_dim=128, index_n_heads=32, index_topk=2048, n_routed_experts=256,
                 num_experts_per_tok=8, n_shared_experts=1, moe_intermediate_size=2048,
                 first_k_dense_replace=3, num_nextn_predict_layers=1)
RELEASES = {
    "gemma-4-31b": _nested("gemma4", _config(
        "gemma4_text", 60, 5376, 21504, 32, 16, 262144, **_GEMMA_4, layer_types=_windows(6, 60),
        num_global_key_value_heads=4)) | _GEMMA_4_TOWER,
    "gemma-4-26b-a4b": _nested("gemma4", _config(
        "gemma4_text", 30, 2816, 2112, 16, 8, 262144, **_GEMMA_4, layer_types=_windows(6, 30),
        num_global_key_value_heads=2, num_experts=128, top_k_experts=8,
        moe_intermediate_size=704)) | _GEMMA_4_TOWER,
    "gemma-4-with-layer-inputs": _config(
        "gemma4_text", 30, 2304, 9216, 8, 4, 262144, layer_types=_windows(6, 30),
        hidden_size_per_layer_input=256, num_kv_shared_layers=12, use_double_wide_mlp=True),
    "nemotron-3-nano": _config(
        "nemotron_h", 52, 2688, 1856, 32, 2, 131072, **_NEMOTRON, mamba_num_heads=64,
        n_routed_experts=128, num_experts_per_tok=6, moe_shared_expert_intermediate_size=3712,
        hybrid_override_pattern="MEMEM*E" * 5 + "MEMEMEM*E" + "ME" * 4),
    "nemotron-3-super": _config(
        "nemotron_h", 88, 4096, 2688, 32, 2, 131072, **_NEMOTRON, mamba_num_heads=128,
        n_routed_experts=512, num_experts_per_tok=22, moe_shared_expert_intermediate_size=5376,
        moe_latent_size=1024, layers_block_type=(["mamba", "moe"] * 5 + ["attention"]) * 8),
    "step-3.7-flash": _config("step3p7", 45, 4096, 11264, 64, 8, 128896, **_STEP, num_experts=288,
                              num_experts_per_tok=8, first_k_dense_replace=3),
    "step-in-its-own-words": _config(
        "step3p5", 45, 4096, 11264, 64, None, 128896, **_STEP, num_attention_groups=8,
        moe_num_experts=288, moe_top_k=8, moe_layers_enum=",".join(map(str, range(3, 45))),
        attention_other_setting={"num_attention_heads": 96, "num_attention_groups": 8}),
    "glm-5": _GLM_5,
    "glm-5.2": _GLM_5 | {"indexer_types": ["full"] * 2 + (["full"] + ["shared"] * 3) * 19},
    "deepseek-v4-flash": _config(
        "deepseek_v4", 43, 4096, None, 64, 1, 129280, head_dim=512, q_lora_rank=1024,
        o_lora_rank=1024, o_groups=8, hc_mult=4, index_head_dim=128, index_n_heads=64,
        n_routed_experts=256, num_experts_per_tok=6, moe_intermediate_size=2048, sliding_window=128,
        compress_ratios=[0, 0, *[4, 128] * 20, 4, 0], expert_dtype="fp4",
        quantization_config={"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "mimo-v2-flash": _config(
        "mimo_v2_flash", 48, 4096, 16384, 64, 4, 152576, head_dim=192, v_head_dim=128,
        sliding_window=128, swa_num_key_value_heads=8, n_routed_experts=256, num_experts_per_tok=8,
        moe_intermediate_size=2048, moe_layer_freq=[0] + [1] * 47,
        hybrid_layer_pattern=[0, 1, 1, 1, 1, 0] + [1, 1, 1, 1, 1, 0] * 7),
    "granite-with-experts": _config(
        "granitemoehybrid", 32, 4096, 11008, 32, 32, 32000, mamba_d_state=256, mamba_n_groups=1,
        mamba_n_heads=128, layer_types=["mamba", "attention"] * 16, num_local_experts=8,
        num_experts_per_tok=2, shared_intermediate_size=1024),
}
# fmt: on
