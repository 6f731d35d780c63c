"""The engines of `data/engines.toml`: what each runs on, takes of a machine, and can load."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.models.quants import bits_per_weight, known_quant, parse_quant
from ollama_deploy.quantities import parse_margin, parse_percent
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
_EVERYWHERE = ("F16", "BF16", "F32")
_USUAL_GGUF = ("Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0")
_NUMBER = r"(\d{1,2}(?:\.\d{1,6})?)"
_MAX_BITS = 32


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
    reserves: Sequence[Sequence[float]] = ((inf, 0),)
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

    def reserving(self, text: str) -> "EngineRules":
        """With a percentage or a size in place of what it keeps free."""
        if text.strip().endswith("%"):
            return replace(self, share=1 - parse_percent(text), reserves=((inf, 0),))
        return replace(self, share=1, reserves=((inf, parse_margin(text) / MIB),))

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
            return hardware.replace(ram_reserve_bytes=hardware.ram_bytes - taken_bytes)
        gpus = tuple(
            gpu.replace(total_bytes=self._taken(usable_bytes, hardware.ram_bytes))
            for gpu, usable_bytes in zip(hardware.gpus, hardware.usable_gpu_bytes, strict=True)
        )
        # Only llama.cpp has a Vulkan backend.
        backend = "rocm" if hardware.backend == "vulkan" and self.platforms else hardware.backend
        return hardware.replace(gpus=gpus, backend=backend)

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


class Format(NamedTuple):
    name: str
    bits: float


def parse_format(text: str, engine: EngineRules) -> Format:
    if found := find_format(text, engine):
        return found
    if reader := engine_for(text):
        raise BadInputError(
            f"{engine.title} cannot load {text.strip()} weights. Choose from "
            f"{', '.join(_listed(engine))}, or use --engine {reader.name}."
        )
    if engine.is_llama_cpp and not re.fullmatch(r"[-+\d.,\s]*", text):
        parse_quant(text)  # which refuses it with a suggestion
    raise BadInputError(
        f"{text!r} is not a weight format. Choose from {', '.join(_listed(engine))}, or give the "
        f"bits for each weight, from 1 to {_MAX_BITS}.{did_you_mean(text, _listed(engine))}"
    )


def find_format(text: str, engine: EngineRules) -> Format | None:
    """The format that the text names, if the engine loads it. '4bit' is the engine's own."""
    spelling = text.strip().lower()
    if match := re.fullmatch(rf"{_NUMBER}\s*(?:bpw)?", spelling):
        bits = float(match[1])
        return Format(f"{bits:g} bits", bits) if 1 <= bits <= _MAX_BITS else None
    if match := re.fullmatch(r"(\d\d?)[- ]?bits?", spelling):
        return of_width(int(match[1]), engine)
    if match := re.fullmatch(rf"exl3[-_: ]?{_NUMBER}\s*(?:bpw)?", spelling):
        bits = float(match[1])
        is_loaded = "exl3" in engine.formats and 1 <= bits <= 8
        return Format(f"EXL3-{bits:g}", bits) if is_loaded else None
    for family in engine.formats:
        for name, bits in table("formats").get(family, {}).items():
            if letters(spelling) in (letters(name), letters(name).removesuffix("bit")):
                return Format(name, bits)
    quant = known_quant(spelling)
    if quant and ("gguf" in engine.formats or quant in _EVERYWHERE):
        return Format(quant, bits_per_weight(quant))
    return None


def engine_for(text: str) -> EngineRules | None:
    """The first engine that loads the format."""
    return next((engine for engine in all_engines() if find_format(text, engine)), None)


def of_width(width: int, engine: EngineRules) -> Format | None:
    """The engine's usual format of so many bits, scales aside."""
    if width == 16:
        return Format("BF16", 16)
    if engine.is_llama_cpp:
        quant = next((name for name in _USUAL_GGUF if name[1] == str(width)), None)
        return Format(quant, bits_per_weight(quant)) if quant else None
    if engine.formats[0] == "exl3":
        return find_format(f"exl3-{width}", engine)
    formats = (Format(*item) for item in table("formats")[engine.formats[0]].items())
    return next((found for found in formats if int(found.bits) == width), None)


def at_least(width: int, engine: EngineRules) -> Format:
    """What a model of this width would be converted to."""
    formats = (of_width(wider, engine) for wider in range(min(width, 16), 17))
    return next(filter(None, formats))


def _listed(engine: EngineRules) -> list[str]:
    return [*table("formats").get(engine.formats[0], _USUAL_GGUF), "BF16"]
