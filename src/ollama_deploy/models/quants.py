"""Quantization names: their canonical spelling, and how many bits a weight takes in each."""

import re

from ollama_deploy.errors import BadInputError, did_you_mean

# For each quant: the `general.file_type` that declares it, and its bits per weight. The bits are
# whole-file averages for Llama 3.1 8B, from llama.cpp's tools/quantize/README.md. They exceed the
# number in the name because blocks store scales and some tensors keep more bits.
_QUANTS = {
    "IQ1_S": (24, 2.00),
    "IQ1_M": (31, 2.15),
    "IQ2_XXS": (19, 2.38),
    "IQ2_XS": (20, 2.59),
    "IQ2_S": (28, 2.74),
    "IQ2_M": (29, 2.93),
    "Q2_K_S": (21, 2.97),
    "Q2_K": (10, 3.16),
    "IQ3_XXS": (23, 3.25),
    "IQ3_XS": (22, 3.50),
    "Q3_K_S": (11, 3.64),
    "IQ3_S": (26, 3.66),
    "IQ3_M": (27, 3.76),
    "Q3_K_M": (12, 4.00),
    "Q3_K_L": (13, 4.30),
    "IQ4_XS": (30, 4.46),
    "Q4_K_S": (14, 4.67),
    "IQ4_NL": (25, 4.68),
    "Q4_K_M": (15, 4.89),
    "Q5_K_S": (16, 5.57),
    "Q5_K_M": (17, 5.70),
    "Q6_K": (18, 6.56),
    "Q8_0": (7, 8.50),
    "F16": (1, 16.0),
    # The block format alone.
    "Q4_0": (2, 4.50),
    "Q4_1": (3, 5.00),
    "Q5_0": (8, 5.50),
    "Q5_1": (9, 6.00),
    "Q1_0": (40, 1.13),
    "Q2_0": (41, 2.25),
    "TQ1_0": (36, 1.69),
    "TQ2_0": (37, 2.06),
    "MXFP4": (38, 4.25),
    "NVFP4": (39, 4.50),
    "F8_E4M3": (42, 8.0),
    "BF16": (32, 16.0),
    "F32": (0, 32.0),
}
FILE_TYPES = {file_type: quant for quant, (file_type, _) in _QUANTS.items()}
FILE_TYPES[4] = "MXFP4"  # Ollama's number for it, before llama.cpp assigned 38

# Publishers' own mixes keep more tensors at high precision than the recipe that they start from.
# How many varies by model, so each is counted as that recipe: only its file gives its size.
_MIXES = {
    "Q2_K_L": "Q2_K",
    "Q2_K_XL": "Q2_K",
    "Q3_K_XL": "Q3_K_M",
    "Q4_K_L": "Q4_K_M",
    "Q4_K_XL": "Q4_K_M",
    "Q5_K_L": "Q5_K_M",
    "Q5_K_XL": "Q5_K_M",
    "Q6_K_L": "Q6_K",
    "Q6_K_XL": "Q6_K",
    "Q8_K_XL": "Q8_0",
}
_DYNAMIC_PREFIX = "UD-"  # Unsloth's dynamic quants

_ALIASES = {
    "FP16": "F16",
    "FP32": "F32",
    "MXFP4_MOE": "MXFP4",
    "Q3_K": "Q3_K_M",
    "Q4_K": "Q4_K_M",
    "Q5_K": "Q5_K_M",
}
_SPELLINGS = {name: name for name in (*_QUANTS, *_MIXES)} | _ALIASES
_SUFFIX = re.compile(
    rf"(?:^|[-._])((?:{_DYNAMIC_PREFIX})?(?:{'|'.join(_SPELLINGS)}))$", re.IGNORECASE
)


def known_quant(text: str) -> str | None:
    """The canonical name, or None if the text names no quant."""
    spelling = text.strip().upper().replace("-", "_")
    recipe = _SPELLINGS.get(spelling.removeprefix("UD_"))
    return _DYNAMIC_PREFIX + recipe if recipe and spelling.startswith("UD_") else recipe


def parse_quant(text: str) -> str:
    """The canonical name of a quant, in any of its spellings.

    >>> [parse_quant(text) for text in ("q4_k_m", "fp16", "ud-q4_k_xl")]
    ['Q4_K_M', 'F16', 'UD-Q4_K_XL']
    """
    if quant := known_quant(text):
        return quant
    usual = ("Q4_K_M", "Q5_K_M", "Q6_K", "Q8_0", "F16")
    start = text.strip().upper().replace("_", "")
    completions = [name for name in usual if start and name.replace("_", "").startswith(start)]
    suggestion = did_you_mean(completions[0] if completions else text, (*_QUANTS, *_MIXES))
    raise BadInputError(
        f"'{text}' is not a GGUF quant; the usual ones are {', '.join(usual)}.{suggestion}"
    )


def split_quant(tag: str) -> tuple[str, str | None]:
    """What comes before a tag's quant suffix, separator included, and that quant.

    >>> split_quant("8b-instruct-q4_K_M"), split_quant("fp16"), split_quant("8b")
    (('8b-instruct-', 'Q4_K_M'), ('', 'F16'), ('8b', None))
    """
    match = _SUFFIX.search(tag)
    return (tag[: match.start(1)], known_quant(match[1])) if match else (tag, None)


def spelled_quant(tag: str) -> str | None:
    """The quant that a tag names. On Hugging Face a tag may be a file's name."""
    return split_quant(tag.removesuffix(".gguf"))[1]


def nominal_bits(quant: str) -> int:
    """The width that the name states.

    >>> nominal_bits("IQ4_XS"), nominal_bits("MXFP4"), nominal_bits("BF16")
    (4, 4, 16)
    """
    return int(re.findall(r"\d+", parse_quant(quant))[0])


def bits_per_weight(quant: str) -> float:
    """What a typical model really stores for each weight.

    >>> bits_per_weight("q4_K_M")
    4.89
    """
    recipe = parse_quant(quant).removeprefix(_DYNAMIC_PREFIX)
    _, bits = _QUANTS[_MIXES.get(recipe, recipe)]
    return bits
