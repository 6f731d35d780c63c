"""The programs that hold a model, and how their allocations differ."""

from typing import NamedTuple

from ollama_deploy.units import MIB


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
