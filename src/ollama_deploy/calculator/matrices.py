"""The matrices of a language model, from its configuration. Norms and biases are negligible."""

from collections.abc import Iterable, Iterator
from math import ceil

from ollama_deploy.models.config import Blueprint
from ollama_deploy.models.config_layers import INDEXED_COMPRESSION, LayerLayout, Mixer
from ollama_deploy.models.precision import Matrix, Role
from ollama_deploy.sizing.geometry import Keys

# Those whose layout is known. Any other is given the usual one, which only shows its proportions.
_COUNTABLE = """
    afmoe apertus arcee cohere2 command-r deci deepseek2 deepseek32 deepseek4 dots1 ernie4_5
    ernie4_5-moe exaone-moe exaone4 falcon-h1 gemma gemma2 gemma3 gemma3n gemma4 glm-dsa glm4
    glm4moe gpt-oss granite granite_swa granitehybrid granitemoe hunyuan-dense hy_v3 jamba kimi-k3
    kimi-linear laguna lfm2 lfm2moe llama llama4 mellum mimo2 minicpm3 minimax-m2 minimax-m3
    mistral3 mistral4 nemotron_h nemotron_h_moe olmo olmo2 olmoe phi3 phimoe qwen2 qwen2moe qwen2vl
    qwen3 qwen35 qwen35moe qwen3moe qwen3next qwen3vl qwen3vlmoe seed_oss smollm3 stablelm
    starcoder2 step35
"""
_UNGATED = ("apertus", "arcee", "nemotron", "nemotron_h", "nemotron_h_moe", "starcoder2")
_FFN_MULTIPLE = 256


class Layout:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint, self._config = blueprint, blueprint.config
        self._keys = keys = Keys(blueprint.metadata)
        self._width = keys.required("embedding_length")
        self._first_shared = keys.layers - keys.number("attention.shared_kv_layers")
        self.layers = [
            list(_within(f"layers.{index}", self._layer(index, layer)))
            for index, layer in enumerate(blueprint.layers)
        ]
        self.ends = list(self._ends())
        has_widths = any(m.elements and "up_proj" in m.name for ms in self.layers for m in ms)
        is_known = keys.architecture in _COUNTABLE.split()
        self.is_exact = is_known and has_widths and blueprint.vocab_size > 0

    def _ends(self) -> Iterator[Matrix]:
        width, vocabulary = self._width, self._blueprint.vocab_size
        yield Matrix("embed_tokens", width, vocabulary, Role.TABLE)
        if not self._blueprint.tied:
            yield Matrix("lm_head", width, vocabulary, Role.OUTPUT)
        if inputs := self._keys.layers * self._keys.number("embedding_length_per_layer_input"):
            rows = self._config.number("vocab_size_per_layer_input") or vocabulary
            yield Matrix("embed_tokens_per_layer", inputs, rows, Role.TABLE)
            yield Matrix("per_layer_model_projection", width, inputs, Role.DELICATE)
        if streams := self._config.number("altup_num_inputs"):
            yield Matrix("altup_projections", width, 2 * (streams - 1) * width, Role.DELICATE)

    def _layer(self, index: int, layer: LayerLayout) -> Iterator[Matrix]:
        keys, width = self._keys, self._width
        if layer.mixer is Mixer.ATTENTION:
            yield from _within("self_attn", self._attention(index, layer))
        if layer.mixer is Mixer.RECURRENT or keys.architecture == "falcon-h1":
            yield from self._recurrence()
        has_both = keys.architecture == "gemma4"  # whose experts are beside its dense block
        if layer.is_sparse:
            yield from self._experts() if has_both else _within("mlp", self._experts())
        if layer.feeds_forward and (has_both or not layer.is_sparse):
            yield from _within("mlp", self._block(width, self._dense_width(index)))
        if inputs := keys.number("embedding_length_per_layer_input"):
            yield Matrix("per_layer_input_gate", width, inputs)
            yield Matrix("per_layer_projection", inputs, width)
        if rank := self._config.number("laurel_rank"):
            yield Matrix("laurel", width, 2 * rank, Role.DELICATE)
        if streams := keys.number("hyper_connection.count"):
            yield Matrix("hc", streams * width, 2 * (2 + streams) * streams, Role.DELICATE)

    def _attention(self, index: int, layer: LayerLayout) -> Iterator[Matrix]:
        config, keys, width = self._config, self._keys, self._width
        queries, values = layer.heads * layer.key_length, layer.heads * layer.value_length
        if query_rank := keys.number("attention.q_lora_rank"):
            yield Matrix("q_a_proj", width, query_rank)
            yield Matrix("q_b_proj", query_rank, queries)
        else:  # Qwen's hybrids project a gate with each query
            yield Matrix("q_proj", width, queries * (1 + ("linear_num_value_heads" in config)))

        if rank := config.number("kv_lora_rank"):
            rope = config.number("qk_rope_head_dim")
            yield Matrix("kv_a_proj_with_mqa", width, rank + rope)
            yield Matrix("kv_b_proj", rank, queries - layer.heads * rope + values)
        elif keys.architecture == "deepseek4":
            yield Matrix("kv_proj", width, layer.key_length)
        elif index < self._first_shared:
            yield Matrix("k_proj", width, layer.kv_heads * layer.key_length)
            if layer.windowed or not config.first("attention_k_eq_v"):
                yield Matrix("v_proj", width, layer.kv_heads * layer.value_length)

        if output_rank := keys.number("attention.output_lora_rank"):
            groups = keys.number("attention.output_group_count") or 1
            yield Matrix("o_a_proj", values // groups, groups * output_rank)
            yield Matrix("o_b_proj", groups * output_rank, width)
        else:
            yield Matrix("o_proj", values, width)
        if keys.architecture == "step35":
            yield Matrix("g_proj", width, layer.heads, Role.DELICATE)
        elif keys.architecture == "afmoe" or config.first("mla_use_output_gate"):
            yield Matrix("g_proj", width, values)
        yield from self._selection(layer, query_rank or width)

    def _selection(self, layer: LayerLayout, query_rank: int) -> Iterator[Matrix]:
        """What sparse attention adds, to pool tokens and to choose among them."""
        width, length = self._width, self._keys.number("attention.indexer.key_length")
        # A value and a gate, twice where neighbouring pools overlap.
        pooled = 4 if layer.compression == INDEXED_COMPRESSION else 2
        if layer.compression:
            yield Matrix("compressor", width, pooled * layer.key_length, Role.DELICATE)
        if length and layer.has_indexer:
            heads = self._keys.number("attention.indexer.head_count")
            yield Matrix("indexer.wq_b", query_rank, heads * length)
            keys_width = length * (pooled if layer.compression else 1)
            yield Matrix("indexer.wk", width, keys_width + heads, Role.DELICATE)
        blocks = self._config.part("sparse_attention_config")  # MiniMax's
        if length := blocks.number("sparse_index_dim"):
            heads = blocks.number("sparse_num_index_heads")
            yield Matrix("index_q_proj", width, (heads + 1) * length)

    def _recurrence(self) -> Iterator[Matrix]:
        config, keys, width = self._config, self._keys, self._width
        inner, state = keys.number("ssm.inner_size"), keys.number("ssm.state_size")
        grouped = 2 * keys.number("ssm.group_count") * state
        if "shortconv.l_cache" in keys:
            yield Matrix("conv.in_proj", width, 3 * width)
            yield Matrix("conv.out_proj", width, width)
        elif length := keys.number("kda.head_dim"):
            linear = config.part("linear_attn_config")
            heads = linear.number("num_heads") or config.number("linear_num_heads")
            inner = heads * length
            full_rank = "qkvog" if linear.first("use_full_rank_gate") else "qkvo"
            yield from (Matrix(f"self_attn.{part}_proj", width, inner) for part in full_rank)
            gates = (6 - len(full_rank)) * length
            yield Matrix("self_attn.f_proj", width + inner, gates + heads, Role.DELICATE)
        elif heads := config.number("linear_num_value_heads"):
            yield Matrix("linear_attn.in_proj_qkv", width, grouped + inner)
            yield Matrix("linear_attn.in_proj_z", width, inner)
            yield Matrix("linear_attn.in_proj_ba", width, 2 * heads, Role.DELICATE)
            yield Matrix("linear_attn.out_proj", inner, width)
        else:
            heads = config.number("mamba_num_heads", "mamba_n_heads", "num_heads")
            yield Matrix("mamba.in_proj", width, 2 * inner + grouped + heads)
            yield Matrix("mamba.out_proj", inner, width)
            if not grouped:  # the first Mamba derives its step and state from the inner width
                yield Matrix("mamba.x_proj", inner, 2 * (ceil(width / 16) + state), Role.DELICATE)

    def _experts(self) -> Iterator[Matrix]:
        keys, width = self._keys, self._width
        count, inner = keys.number("expert_count"), keys.number("expert_feed_forward_length")
        yield Matrix("gate", width, count, Role.DELICATE)
        if latent := keys.number("moe_latent_size"):
            yield Matrix("fc1_latent_proj", width, latent, Role.DELICATE)
            yield Matrix("fc2_latent_proj", latent, width, Role.DELICATE)
        for name, inputs, outputs, _ in self._block(latent or width, inner):
            yield Matrix(f"experts.0.{name}", inputs, count * outputs, Role.EXPERTS)
        shared = keys.number("expert_shared_feed_forward_length")
        shared = shared or keys.number("expert_shared_count") * inner
        yield from _within("shared_experts", self._block(width, shared))

    def _block(self, width: int, inner: int) -> Iterator[Matrix]:
        if self._keys.architecture not in _UNGATED:
            yield Matrix("gate_proj", width, inner)
        yield Matrix("up_proj", width, inner)
        yield Matrix("down_proj", inner, width)

    def _dense_width(self, index: int) -> int:
        config, keys = self._config, self._keys
        listed = config.numbers("intermediate_size")
        inner = listed[index] if len(listed) > max(index, 1) else keys.number("feed_forward_length")
        if blocks := config.items("block_configs"):  # pruned Llamas
            factor = config.nested(blocks[index % len(blocks)]).part("ffn").first("ffn_mult")
            return _two_thirds(self._width, factor, _FFN_MULTIPLE)
        if keys.architecture == "lfm2" and config.first("block_auto_adjust_ff_dim"):
            factor = config.first("block_ffn_dim_multiplier") or 1
            multiple = config.number("block_multiple_of") or _FFN_MULTIPLE
            return _two_thirds(config.number("block_ff_dim") or inner, factor, multiple)
        if keys.architecture == "granitehybrid":
            return config.number("shared_intermediate_size") or inner
        is_doubled = config.first("use_double_wide_mlp") and index >= self._first_shared
        return 2 * inner if is_doubled else inner


def _two_thirds(width: int, factor: object, multiple: int) -> int:
    """The width at which a gated block is as large as an ungated one."""
    if not isinstance(factor, int | float) or not 0 < factor < 2**16:
        return 0
    return ceil(int(2 * width * factor / 3) / multiple) * multiple


def _within(module: str, matrices: Iterable[Matrix]) -> Iterator[Matrix]:
    return (matrix._replace(name=f"{module}.{matrix.name}") for matrix in matrices)
