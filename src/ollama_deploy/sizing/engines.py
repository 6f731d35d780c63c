"""Which runner an engine starts for a model, and what it makes of the setting that is asked for.

Ollama's rules that depend on its version are all here. They were read from `server/sched.go`,
`llm/server.go` and `fs/ggml/ggml.go` of 0.24.0, and from `llm/llama_server.go` of 0.33.
"""

import re
from typing import NamedTuple, Protocol

from ollama_deploy.models.description import Variant
from ollama_deploy.models.names import HUGGING_FACE_HOSTS
from ollama_deploy.sizing.geometry import Geometry
from ollama_deploy.units import MIB
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION, VERSION, parse_version

LLAMA_SERVER_SINCE = (0, 30, 0)
CONVERTS_SINCE = (0, 40, 2)
NEWEST_KNOWN_VERSION = "0.40.16"  # any later release gets its rules

_ONE_SLOT_SINCE = {
    "mllama": (0, 7, 0),
    **dict.fromkeys(("qwen3vl", "qwen3vlmoe"), (0, 12, 7)),
    **dict.fromkeys(("qwen3next", "lfm2", "lfm2moe"), (0, 15, 5)),
    **dict.fromkeys(("qwen35", "qwen35moe", "nemotron_h", "nemotron_h_moe"), (0, 17, 1)),
    "nemotron_h_omni": (0, 22, 0),
}
FORCEABLE_FAMILIES = ("qwen35", "qwen35moe")  # llama-server keeps their slots apart
# From `server/create.go`: a name made from one of these gets a renderer, whatever its tag says.
_RENDERED_SINCE = {
    "gemma4": (0, 20, 7),
    **dict.fromkeys(("laguna", "nemotron_h", "nemotron_h_moe", "nemotron_h_omni"), (0, 24, 0)),
}
_GO_ENGINE_ARCHITECTURES = re.compile(
    "bert|deepseek2|deepseekocr|gemma3n?|gemma4|glm4moelite|glmocr|gpt-?oss|laguna|lfm2(moe)?"
    "|llama4|mistral3|mllama|nemotron_h(_moe|_omni)?|nomic-bert|olmo3|qwen25vl|qwen3next"
    "|qwen3(5|vl)?(moe)?"
)
# From Ollama's `compatmigrate/migrate.go`. It also converts a few old `llama` and `bert` files,
# which only their tokenizers give away.
_CONVERTED_ARCHITECTURES = re.compile(
    "deepseekocr|gemma3n?|gemma4|glm4moelite|glmocr|gptoss|laguna|lfm2|llama4|mistral3"
    "|nemotron_h_(moe|omni)|olmo3|qwen25vl|qwen3next|qwen3(5|vl)(moe)?"
)
_MIN_CONTEXT = 4
_MIN_VISION_CONTEXT = 2048


class Setting(NamedTuple):
    context: int  # tokens for each request
    parallel: int = 1
    cache_type: str = "f16"  # one of the engine's
    batch: int = 512
    flash_attention: bool = True


class Runner(NamedTuple):
    name: str
    gpu_margin_bytes: int  # left free on each GPU, or else layers move to the CPU
    pools_slots: bool = False  # all slots share one run of cells
    trims_windows: bool = True  # a windowed layer keeps its window, not the whole context
    trims_chunks: bool = True
    stores_latent_values: bool = False  # an MLA layer has a V cache as well
    evens_values: bool = True  # without flash attention, V is as wide in every layer
    state_copies: int = 1  # of the recurrent state, allocated at load


# llama.cpp's own server, which Ollama starts from 0.30. It alone drafts and keeps caches in RAM.
LLAMA_SERVER = Runner("llama-server", 1024 * MIB)

# Before 0.30: Ollama's engine, written in Go. It reserves 24 checkpoints beside the live state.
GO_ENGINE = Runner(
    "go-engine",
    457 * MIB,
    pools_slots=True,
    trims_chunks=False,
    stores_latent_values=True,
    evens_values=False,
    state_copies=25,
)

# Before 0.30: an older llama.cpp, linked in, with the library's default of full-size windows.
LLAMA_RUNNER = Runner("llama-runner", 457 * MIB, trims_windows=False, stores_latent_values=True)


class Scheduled(Protocol):
    """What Ollama's scheduler goes by, in a variant or in a name that is served."""

    @property
    def family(self) -> str: ...
    @property
    def embedding(self) -> bool: ...


class Engine:
    def __init__(
        self,
        name: str = "ollama",
        ollama_version: str = DEFAULT_OLLAMA_VERSION,
        force_parallel: bool = False,
    ) -> None:
        self.is_ollama = name == "ollama"  # or else llama.cpp, which has none of these rules
        self.ollama_version = ollama_version
        self.release = parse_version(ollama_version)
        self.uses_llama_server = not self.is_ollama or self.release >= LLAMA_SERVER_SINCE
        self.forced_families = (
            FORCEABLE_FAMILIES if force_parallel and self.uses_llama_server else ()
        )

    def runner(self, variant: Variant) -> Runner:
        if self.uses_llama_server:
            return LLAMA_SERVER
        # The Go engine cannot load a projector from a second file.
        if _GO_ENGINE_ARCHITECTURES.fullmatch(variant.architecture) and not variant.projector_bytes:
            return GO_ENGINE
        return LLAMA_RUNNER

    def one_slot_reason(self, variant: Scheduled) -> str | None:
        if self.is_ollama and variant.embedding:
            return "Ollama gives an embedding model one slot"
        since = _ONE_SLOT_SINCE.get(variant.family)
        is_held = since and self.release >= since and variant.family not in self.forced_families
        if self.is_ollama and is_held:
            return f"Ollama gives the {variant.family} family only one slot, so requests queue"
        return None

    def has_renderer(self, variant: Variant) -> bool:
        """Whether Ollama formats a served name's prompts in code, and so ignores its template."""
        since = _RENDERED_SINCE.get(variant.architecture)
        return bool(variant.renderer or (since and self.release >= since))

    def too_old_for(self, variant: Variant) -> bool:
        match = VERSION.fullmatch(variant.requires or "")  # a publisher may write any text there
        return self.is_ollama and match is not None and self.release < parse_version(match[0])

    def converted_bytes(self, variant: Variant) -> int:
        """Ollama copies a file of its old format when it first loads it, if the disk has room."""
        if not self.is_ollama or self.release < CONVERTS_SINCE:
            return 0
        # Files on Hugging Face come from llama.cpp's own converter.
        if variant.runner == "llamacpp" or variant.tag.partition("/")[0] in HUGGING_FACE_HOSTS:
            return 0
        may_be_old = _CONVERTED_ARCHITECTURES.fullmatch(variant.architecture)
        return variant.file_bytes + variant.projector_bytes if may_be_old else 0

    def grant(self, asked: Setting, variant: Variant, geometry: Geometry) -> Setting:
        """The setting that the model is really loaded with."""
        flash_attention = asked.flash_attention and geometry.kind.flash_attention
        context = asked.context
        if self.is_ollama:
            sees = variant.projector_bytes or variant.weights.projector_bytes
            context = max(context, _MIN_VISION_CONTEXT if sees else _MIN_CONTEXT)
            context = min(context, geometry.trained_context or context)
        parallel = 1 if self.one_slot_reason(variant) else asked.parallel
        if self.uses_llama_server:
            batch = min(asked.batch, context * parallel)
            return Setting(context, parallel, asked.cache_type, batch, flash_attention)

        whole_input = variant.embedding and self.runner(variant) is LLAMA_RUNNER
        batch = context if whole_input else min(asked.batch, context)
        if flash_attention and _old_runners_allow_flash_attention(geometry):
            return Setting(context, parallel, asked.cache_type, batch)
        return Setting(context, parallel, "f16", batch, flash_attention=False)


def _old_runners_allow_flash_attention(geometry: Geometry) -> bool:
    keys = geometry.keys
    if "pooling_type" in keys or keys.architecture == "gemma2":
        return False
    if keys.architecture in ("qwen35", "qwen35moe", "qwen3next"):
        return True
    key_length = keys.number("attention.key_length", geometry.even_head_length)
    return 0 < key_length == keys.number("attention.value_length", geometry.even_head_length)
