"""Weight formats: which engine loads which, and the bits that a weight takes in each."""

import re
from typing import NamedTuple

from ollama_deploy.calculator.engines import EngineRules, all_engines
from ollama_deploy.errors import BadInputError, did_you_mean
from ollama_deploy.models.quants import bits_per_weight, known_quant, parse_quant
from ollama_deploy.tables import letters, table

_EVERYWHERE = ("F16", "BF16", "F32")
_USUAL_GGUF = ("Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0")
_NUMBER = r"(\d{1,2}(?:\.\d{1,6})?)"
_MAX_BITS = 32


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
