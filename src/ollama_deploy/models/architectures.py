"""What llama.cpp knows about each architecture that its GGUF files do not say.

Read from `src/models/*.cpp` and `llama_model::create_memory`. Names are `general.architecture`.
"""

from dataclasses import dataclass
from enum import Enum, auto

MAX_LAYERS = 4096  # a file that claims more is damaged


class Recurrence(Enum):
    """Which layers keep a state of fixed size."""

    NONE = auto()
    ALL = auto()  # and none attends
    BESIDE_ATTENTION = auto()  # every layer does both
    WITHOUT_KV_HEADS = auto()
    WITHOUT_KV_HEADS_OR_FFN = auto()  # feed-forward blocks are layers of their own
    BETWEEN_INTERVALS = auto()  # all but each `full_attention_interval`-th


@dataclass(frozen=True)
class Window:
    """Which layers look back only so far. `attention.sliding_window_pattern` overrides `period`."""

    period: int = 1  # one layer in this many attends to everything; 0 means none does
    full_first: bool = False  # that layer opens its period, instead of closing it
    default_tokens: int = 0  # for a file without `attention.sliding_window`
    fixed_tokens: int = 0  # replaces the file's value
    chunked: bool = False
    only_with_layers: int | None = None  # other sizes of the model have no windows


@dataclass(frozen=True)
class Indexer:
    """Sparse attention caches a small key beside each token, to choose the tokens that it reads.

    `attention.indexer.types` says which layers have one. Two fields stand in for a file without it.
    """

    vectors: int = 1  # for each token; a pooling indexer also caches what it has pooled
    in_dense_layers: bool = True  # the first ones, which have no experts
    shared_from_context: int | None = None  # trained this long, a model has one to four layers


@dataclass(frozen=True)
class Architecture:
    window: Window | None = None
    recurrence: Recurrence = Recurrence.NONE
    interval: int = 4  # for a file without `full_attention_interval`
    cached_layers: int | None = None  # later layers reuse the caches of these
    layer_input_length: int = 0  # for a file without `embedding_length_per_layer_input`
    residual_streams: int = 1  # for a file that does not count them
    encoder: bool = False  # reads its input in one pass and keeps nothing
    indexer: Indexer | None = None
    compresses: bool = False  # past its window, one cell for `attention.compress_ratios` tokens
    flash_attention: bool = True
    sinks: bool = False  # its softmax has weights of its own
    drafts: bool = False  # every Ollama from 0.30 can run its multi-token head; builds.py has more
    skips_layers: bool = True  # those that its keys call shared, or next-token layers


_PLAIN = """
    apertus arcee arctic baichuan bailingmoe bailingmoe2 bitnet bloom chameleon chatglm codeshell
    cogvlm command-r dbrx deci deepseek deepseek2 deepseek2-ocr dots1 ernie4_5 ernie4_5-moe exaone
    falcon gemma glm4 glm4moe gpt2 gptj gptneox granite granitemoe grovemoe hunyuan-dense
    hrm_text hunyuan-moe hunyuan_vl hy_v3 internlm2 jais jais2 k2-horizon llama llama-embed
    maincoder minicpm minicpm3 minimax-m2 mistral3 mistral4 mllama mpt nanbeige nemotron olmo olmoe
    openelm orion paddleocr pangu-embedded phi2 phi3 phimoe plamo plm pockettts qwen qwen2 qwen2moe
    qwen2vl qwen3 qwen3moe qwen3tts qwen3vl qwen3vlmoe refact seed_oss smollm3 stablelm starcoder
    starcoder2 talkie vllm-decision2 xverse
"""
_ENCODERS = """
    bert eurobert gemma-embedding gemma-embedding2 jina-bert-v2 jina-bert-v3 modern-bert neo-bert
    nomic-bert nomic-bert-moe
"""
_LISTED_WINDOWS = """
    beam domynedge gemma4 gemma4-assistant kolibri1 maion-coder maple muse-spark spark2_5 step35
"""
_KINDS = {
    # Some of these files name a window (phi3, starcoder2), which the engine ignores.
    _PLAIN: Architecture(),
    _ENCODERS: Architecture(encoder=True),
    "grok": Architecture(flash_attention=False),
    "graniteswitch": Architecture(skips_layers=False),  # its router attends, as a next-token layer
    "deepseek32": Architecture(indexer=Indexer()),
    "hy_v4": Architecture(indexer=Indexer(), sinks=True),
    "glm-dsa": Architecture(indexer=Indexer(shared_from_context=2**20)),
    "minimax-m3": Architecture(indexer=Indexer(in_dense_layers=False)),
    "dots3note": Architecture(Window(), indexer=Indexer()),
    "deepseek4": Architecture(Window(period=0), compresses=True, sinks=True, skips_layers=False),
    "gpt-oss": Architecture(Window(period=2), sinks=True),
    "gemma2": Architecture(Window(period=2, default_tokens=4096)),
    "gemma3": Architecture(Window(period=6)),
    "gemma3n": Architecture(
        Window(period=5), cached_layers=20, layer_input_length=256, residual_streams=4
    ),
    "afmoe cohere2 limite mellum muse-glimmer olmo2": Architecture(Window(period=4)),
    "cohere2moe laguna": Architecture(Window(period=4, full_first=True)),
    "exaone4": Architecture(Window(period=4, default_tokens=4096, only_with_layers=64)),
    "exaone-moe": Architecture(Window(period=4, default_tokens=128)),
    "plamo3": Architecture(Window(period=8)),
    "smallthinker": Architecture(Window(period=4, full_first=True, fixed_tokens=4096)),
    "llama4": Architecture(Window(period=4, default_tokens=8192, fixed_tokens=8192, chunked=True)),
    _LISTED_WINDOWS: Architecture(Window()),  # their files say which layers
    "flint granite_swa mimo2": Architecture(Window(), sinks=True),
    "arwkv7 mamba mamba2 rwkv6 rwkv6qwen2 rwkv7": Architecture(recurrence=Recurrence.ALL),
    "falcon-h1": Architecture(recurrence=Recurrence.BESIDE_ATTENTION),
    "bailingmoe3 granitehybrid jamba kimi-k3 kimi-linear lfm2moe plamo2": Architecture(
        recurrence=Recurrence.WITHOUT_KV_HEADS
    ),
    "lfm2": Architecture(Window(period=0), Recurrence.WITHOUT_KV_HEADS),
    "lfm3": Architecture(Window(), Recurrence.WITHOUT_KV_HEADS),
    "nemotron_h nemotron_h_moe": Architecture(recurrence=Recurrence.WITHOUT_KV_HEADS_OR_FFN),
    "clover_moe qwen3next": Architecture(recurrence=Recurrence.BETWEEN_INTERVALS),
    "qwen35 qwen35moe": Architecture(recurrence=Recurrence.BETWEEN_INTERVALS, drafts=True),
    "minimax-01": Architecture(recurrence=Recurrence.BETWEEN_INTERVALS, interval=8),
    "glm5-next": Architecture(recurrence=Recurrence.WITHOUT_KV_HEADS, indexer=Indexer(vectors=3)),
    # Its first builds cache a key and an unused value of twice that length. Later ones cache two
    # keys, and which of them a release of Ollama has is not known.
    "qwen4exp": Architecture(recurrence=Recurrence.BETWEEN_INTERVALS, indexer=Indexer()),
}
ARCHITECTURES = {name: kind for names, kind in _KINDS.items() for name in names.split()}

# Ollama's own converter uses these names, and translates them for llama.cpp as it loads a file.
OLLAMA_SPELLINGS = {
    "deepseekocr": "deepseek2-ocr",
    "glm4moelite": "deepseek2",
    "glmocr": "glm4",
    "gptoss": "gpt-oss",
    "nemotron_h_omni": "nemotron_h_moe",
    "olmo3": "olmo2",
    "qwen25vl": "qwen2vl",
}

# Every layer caches every token, and also keeps any state, indexer or compressed cache that the
# keys describe.
EXPENSIVE_CASE = Architecture(
    recurrence=Recurrence.BESIDE_ATTENTION,
    indexer=Indexer(vectors=3),
    compresses=True,
    sinks=True,
    skips_layers=False,
)
# Left to it on purpose: diffusion models, encoder-decoders, heads that score or draft for another
# model, and files that hold no language model.
_LEFT = "clef clip dflash dream eagle3 llada llada-moe rnd1 t5 t5encoder wavtokenizer-dec"
LEFT_TO_EXPENSIVE_CASE = frozenset(_LEFT.split())
