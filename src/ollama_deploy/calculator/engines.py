"""The engines of `data/engines.toml`: what each runs on, and how much of a machine it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ollama_deploy.errors import BadInputError
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.request import parse_word
from ollama_deploy.tables import letters, table
from ollama_deploy.units import GIB, MIB

COLIBRI = "colibri"  # sized apart, since it does not load the model
_ALIASES = {"mlxlm": "mlx", "exl3": "exllamav3", "exllama": "exllamav3", "colibrì": COLIBRI}
_CACHE_ALIASES = {"bf16": "f16", "q8": "q8_0", "q4": "q4_0", "fp8_e4m3": "fp8", "fp8_e5m2": "fp8"}
_PLATFORM_TITLES = {
    "nvidia": "NVIDIA GPUs",
    "strix-halo": "Strix Halo under Linux",
    "apple": "Apple Silicon",
    "cpu": "CPUs",
}


@dataclass(frozen=True)
class EngineRules:
    """The table explains the fields."""

    name: str
    title: str
    source: str
    formats: Sequence[str]
    cache_bits: Mapping[str, float]
    platforms: Sequence[str] = ()  # none listed means all
    share: float = 1
    reserves: Sequence[Sequence[float]] = ((float("inf"), 0),)
    reserves_ram: bool = False
    reserve_holds_compute: bool = False
    overhead_mib: int = 0
    windowed: Sequence[str] = ()
    window_batches: int = 0
    window_extra_tokens: int = 0
    window_share: float | None = None
    windows_stay_f16: bool = False  # whatever the cache type
    quantizes_windows: bool = True  # or else refuses a quantized cache for such a model
    splits_heads: bool = False  # over several GPUs, where others split layers
    notes: Sequence[str] = ()
    gguf_note: str | None = None

    @property
    def is_llama_cpp(self) -> bool:
        return self.formats[0] == "gguf"

    def parse_cache_type(self, text: str) -> str:
        aliases = {"auto": "f16", "fp16": "f16"} | ({} if self.is_llama_cpp else _CACHE_ALIASES)
        return parse_word(text, self.cache_bits, f"a cache type of {self.title}", aliases)

    def runs_on(self, hardware: Hardware) -> bool:
        return not self.platforms or hardware.platform in self.platforms

    def offered(self, hardware: Hardware) -> Hardware:
        """The machine, with only the memory that this engine will take."""
        if not self.runs_on(hardware):
            others = [rules.name for rules in all_engines() if rules.runs_on(hardware)]
            raise BadInputError(
                f"{self.title} cannot run on {hardware.name}: it is sized for "
                f"{', '.join(_PLATFORM_TITLES[name] for name in self.platforms)}. "
                f"Choose other hardware, or one of {', '.join(others)}."
            )
        if not hardware.gpus:
            taken_bytes = self._taken(hardware.usable_ram_bytes, hardware.ram_bytes)
            changes = {"ram_reserve_bytes": hardware.ram_bytes - taken_bytes}
            return hardware.model_copy(update=changes)
        gpus = tuple(
            gpu.model_copy(update={"total_bytes": self._taken(usable_bytes, hardware.ram_bytes)})
            for gpu, usable_bytes in zip(hardware.gpus, hardware.usable_gpu_bytes, strict=True)
        )
        # Only llama.cpp has a Vulkan backend.
        backend = "rocm" if hardware.backend == "vulkan" and self.platforms else hardware.backend
        return hardware.model_copy(update={"gpus": gpus, "backend": backend})

    def _taken(self, usable_bytes: int, ram_bytes: int) -> int:
        pool_bytes = ram_bytes if self.reserves_ram else usable_bytes
        reserve_mib = next(mib for below, mib in self.reserves if pool_bytes < below * GIB)
        return int(max(min(usable_bytes * self.share, pool_bytes - reserve_mib * MIB), 0))


def all_engines() -> list[EngineRules]:
    return [EngineRules(name, **row) for name, row in table("engines").items()]


def engine_rules(name: str) -> EngineRules:
    return EngineRules(name, **table("engines")[name])


def parse_engine(text: str) -> str:
    """
    >>> parse_engine("vLLM"), parse_engine("llama-cpp")
    ('vllm', 'llama.cpp')
    """
    known = [*table("engines"), COLIBRI]
    spellings = {letters(name): name for name in known} | _ALIASES
    return parse_word(spellings.get(letters(text), text), known, "an engine")
