"""What Hugging Face configurations call the things that GGUF files have keys for.

The names and defaults are those of the configuration classes in transformers 5.27.
"""

from typing import Any

LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "num_transformer_layers")
WIDTH = ("hidden_size", "n_embd", "d_model", "model_dim")
HEADS = ("num_attention_heads", "n_head", "n_heads", "num_query_heads")
KV_HEADS = (
    "num_key_value_heads",
    "num_kv_heads",
    "n_head_kv",
    "multi_query_group_num",
    "num_attention_groups",
)
HEAD_LENGTH = ("head_dim", "attention_head_dim", "kv_channels")
LAYER_KINDS = ("hybrid_override_pattern", "layers_block_type", "layer_types")
EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
SPARSE_STEP = ("interleave_moe_layer_step", "expert_layer_period", "decoder_sparse_step")

# A GGUF key, and the names whose value it takes unchanged.
COPIED = {
    "context_length": "max_position_embeddings n_positions max_seq_len seq_length "
    "model_max_length max_context_length",
    "feed_forward_length": "intermediate_size_mlp dense_intermediate_size intermediate_size "
    "n_inner ffn_hidden_size block_ff_dim",
    "embedding_length_per_layer_input": "hidden_size_per_layer_input",
    "attention.shared_kv_layers": "num_kv_shared_layers",
    "attention.q_lora_rank": "q_lora_rank",
    "attention.indexer.key_length": "index_head_dim",
    "attention.indexer.head_count": "index_n_heads",
    "attention.indexer.top_k": "index_topk",
    "attention.output_lora_rank": "o_lora_rank",
    "attention.output_group_count": "o_groups",
    "hyper_connection.count": "hc_mult",
    "expert_count": " ".join(EXPERTS),
    "expert_used_count": "num_experts_per_tok num_experts_per_token experts_per_token "
    "top_k_experts moe_topk moe_k moe_top_k",
    "expert_feed_forward_length": "moe_intermediate_size expert_intermediate_size "
    "intermediate_size ffn_hidden_size",
    "expert_shared_count": "n_shared_experts num_shared_experts moe_num_shared_experts",
    "expert_shared_feed_forward_length": "shared_expert_intermediate_size "
    "moe_shared_expert_intermediate_size shared_intermediate_size share_expert_dim "
    "share_expert_dims",
    "interleave_moe_layer_step": " ".join(SPARSE_STEP),
    "moe_latent_size": "moe_latent_size routed_expert_hidden_size",
    "full_attention_interval": "full_attention_interval",
    "shortconv.l_cache": "conv_L_cache",
}

# By llama.cpp's name, the model types that are not that name with other punctuation.
MODEL_TYPES = {
    "llama": "mistral mixtral",
    "mistral3": "ministral3",
    "qwen2vl": "qwen2_5_vl qwen2_5_omni",
    "qwen3vlmoe": "qwen3_omni_moe",
    "deepseek2": "deepseek_v2 deepseek_v3 kimi_k2 glm4_moe_lite",
    "deepseek32": "deepseek_v32",
    "deepseek4": "deepseek_v4",
    "step35": "step3p5 step3p7",
    "mimo2": "mimo_v2 mimo_v2_flash",
    "minimax-m3": "minimax_m3 minimax_m3_vl",
    "qwen2": "mimo",
    "glm-dsa": "glm_moe_dsa",
    "glm4": "glm glm4v",
    "glm4moe": "glm4v_moe solar_open",
    "command-r": "cohere",
    "olmo2": "olmo3",
    "phi2": "phi",
    "starcoder": "gpt_bigcode",
    "deci": "nemotron-nas",
    "granitehybrid": "granitemoehybrid bamba",
    "granitemoe": "granitemoeshared",
    "mamba": "falcon_mamba",
    "hunyuan-dense": "hunyuan_v1_dense",
    "hunyuan-moe": "hunyuan_v1_moe",
    "gemma4": "gemma4_unified",
    "bert": "roberta xlm-roberta",
}

# A saved configuration may leave out whatever equals its class's default, and Gemma's do.
_TIED = {"tie_word_embeddings": True}
_GEMMA = _TIED | {"head_dim": 256, "num_attention_heads": 8, "max_position_embeddings": 131072}
DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma": _TIED | {"head_dim": 256},
    "gemma2": _TIED | {"head_dim": 256},
    "gemma3": _GEMMA | {"num_key_value_heads": 4, "sliding_window": 4096, "vocab_size": 262208},
    "gemma3n": _GEMMA | {"num_key_value_heads": 2, "sliding_window": 512},
    "gemma4": _GEMMA | {"num_key_value_heads": 4, "sliding_window": 512, "global_head_dim": 512},
    "llama4": {"attention_chunk_size": 8192, "n_shared_experts": 1},
    "deepseek4": {"n_shared_experts": 1},
    "step35": {"first_k_dense_replace": 3},
    "cohere2": _TIED,
    "command-r": _TIED,
    "lfm2": _TIED,
    "lfm2moe": _TIED,
    "falcon": {"multi_query": True},
    "starcoder": {"multi_query": True},
}
