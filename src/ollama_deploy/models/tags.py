"""Which tags to ask for. These are only guesses: a digest decides what counts.

A *stem* is a tag without its quant: `8b-instruct-` for `8b-instruct-q4_K_M`.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence

from ollama_deploy.models.description import Metadata
from ollama_deploy.models.names import DEFAULT_TAG, HUGGING_FACE_HOSTS, ModelName, is_valid_tag
from ollama_deploy.models.quants import nominal_bits, split_quant

# What the planner may choose unasked.
_AUTOMATIC = ("IQ4_XS", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0")
# Older formats, worth a header only where nothing above has their width.
_LEGACY = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4")
# What it uses only when asked, but may suggest.
_ON_REQUEST = ("Q2_K", "Q3_K_M", "F16", "BF16")

_TUNINGS = ("", "instruct", "it", "chat")
_LIBRARY_SPELLINGS = {"F16": "fp16", "F32": "fp32"}


def quants_to_probe(wanted: Sequence[str]) -> list[str]:
    return _unique((*_AUTOMATIC, *_LEGACY, *_ON_REQUEST, *wanted))


def candidate_quants(found: Collection[str], wanted: Sequence[str]) -> set[str]:
    """The quants that a plan could end up using, and whose headers are therefore worth reading."""
    if wanted:
        return set(found) & set(wanted)
    modern = set(found) & set(_AUTOMATIC)
    widths = {nominal_bits(quant) for quant in modern}
    usual = modern | {q for q in found if q in _LEGACY and nominal_bits(q) not in widths}
    return usual or set(found)


def may_suggest(quant: str, wanted: Sequence[str]) -> bool:
    """Whether a quant that is no candidate is still worth listing."""
    return quant in _ON_REQUEST or (bool(wanted) and quant in _AUTOMATIC)


def spell_tags(name: ModelName, stems: Iterable[str], quants: Sequence[str]) -> dict[str, str]:
    """The tags that this repository might give these quants, each with its quant."""
    tags = {stem + text: q for stem in stems for q in quants for text in _spellings(name, q)}
    return {tag: quant for tag, quant in tags.items() if is_valid_tag(tag)}


def _spellings(name: ModelName, quant: str) -> list[str]:
    """The likeliest first."""
    if name.host in HUGGING_FACE_HOSTS:
        return [quant]
    library = _LIBRARY_SPELLINGS.get(quant) or re.sub(r"^[A-Z]+", lambda m: m[0].lower(), quant)
    if name.in_library:
        return [library]
    return [quant if quant.startswith("UD-") else library, quant.lower(), quant]


def stems_of(tags: Iterable[str]) -> list[str]:
    """
    >>> stems_of(["8b", "8b-text-q4_0", "8b-text-fp16", "q8_0"])
    ['8b-text-', '']
    """
    return _unique(stem for stem, quant in map(split_quant, tags) if quant)


def obvious_stems(name: ModelName) -> list[str]:
    if name.tag == DEFAULT_TAG or name.host in HUGGING_FACE_HOSTS:
        return [""]
    return [*(_stem(name.tag, tuning) for tuning in _TUNINGS), ""]


def guess_stems(name: ModelName, metadata: Metadata, parameter_label: str | None) -> list[str]:
    """Stems in the library's pattern, size-tuning-release-, from what a model says of itself."""
    size_label, finetune, version = (
        str(metadata.get(f"general.{key}", "")).lower().replace(" ", "-")
        for key in ("size_label", "finetune", "version")
    )
    named = "" if name.tag == DEFAULT_TAG else name.tag
    sizes = [size_label, *_rounded_sizes(parameter_label or "")]
    if re.match(r"e?\d", named):  # it names a size already: only a longer form is of use
        size = named.partition("-")[0]
        sizes = [named, size, *(label for label in sizes if label.startswith(f"{size}-"))]
    else:
        sizes = [*sizes, *(f"{size}-{named}" for size in sizes if size and named), named]
    tunings = _unique((*_TUNINGS, finetune, finetune.partition("-")[0]))
    stems = [_stem(size, tuning) for size in sizes for tuning in tunings]
    stems += [_stem(size, tuning, version) for size in sizes for tuning in ("", finetune)]
    return _unique(stems)


def _rounded_sizes(label: str) -> list[str]:
    """How a publisher might round a parameter count.

    >>> _rounded_sizes("7.6B"), _rounded_sizes("134.52M"), _rounded_sizes("596.05M")
    (['8b', '7b', '7.6b'], ['135m', '134m', '130m', '0.1b'], ['596m', '600m', '0.6b'])
    """
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([mb])", label.lower())
    if not match:
        return []
    count, unit = float(match[1]), match[2]
    sizes = [f"{round(count)}{unit}", f"{math.floor(count)}{unit}"]
    if unit == "m":
        sizes += [f"{round(count, -1):g}m", f"{count / 1000:.1f}b"]
    elif count < 10:
        sizes.append(f"{round(count, 1):g}b")
    return _unique(sizes)


def _stem(*parts: str) -> str:
    return "".join(f"{part}-" for part in parts if part)


def _unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))
