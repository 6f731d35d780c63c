"""Sizes and counts, read as people type them and printed as they expect them."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal

from ollama_deploy.errors import BadInputError

GB = 10**9
KIB = 2**10
MIB = 2**20
GIB = 2**30
TIB = 2**40

_TOKEN_UNITS = {"": 1, "k": KIB, "m": MIB}
_BYTE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    # A bare letter is binary, as in systemd, Docker and the kernel's options.
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_QUANTITY = re.compile(
    r"((?:[1-9]\d{0,2}(?:[,_]\d{3}){1,6}|\d{1,20})(?:\.\d+)?|\.\d+)\s*([a-z]*)", re.ASCII
)
_SIZE_FORMATS = ((TIB, "TiB", 2), (GIB, "GiB", 1), (MIB, "MiB", 0), (KIB, "KiB", 0))
_MAX_TOKENS = 2**31 - 1  # the engines count positions in 32 bits


def parse_tokens(value: object) -> int:
    """A number of tokens. K is 1024.

    >>> parse_tokens("256K"), parse_tokens("1.5k"), parse_tokens("32,768"), parse_tokens(4096)
    (262144, 1536, 32768, 4096)
    """
    tokens = read_quantity(value, _TOKEN_UNITS)
    if tokens is None or not 1 <= tokens <= _MAX_TOKENS or tokens % 1:
        raise BadInputError(
            f"{value!r} is not a number of tokens. "
            "Give a whole number from 1 to 2047M, such as 8192 or 32K."
        )
    return int(tokens)


def parse_bytes(value: object) -> int:
    """A size. GB is decimal; GiB and a bare G are binary.

    >>> parse_bytes("48GB"), parse_bytes("45 GiB") // GIB, parse_bytes("512m") // MIB
    (48000000000, 45, 512)
    """
    size = read_quantity(value, _BYTE_UNITS)
    if size is None or size < 1:
        raise BadInputError(
            f"{value!r} is not a size. Give an amount above zero and a unit, such as 48GB or 45GiB."
        )
    if size < MIB and read_quantity(value, {"": 1}):
        unit = "MiB" if size >= 8192 else "GiB"  # nvidia-smi and macOS's wired limit count MiB
        raise BadInputError(
            f"{value!r} has no unit, so it would mean bytes. Did you mean '{size}{unit}'?"
        )
    return int(size)


def parse_installed_bytes(text: str) -> int:
    """RAM as it is sold and as firmware lists it, where GB means GiB.

    >>> parse_installed_bytes("128 GB") // GIB
    128
    """
    parse_bytes(text)  # which refuses it in the user's own spelling
    return parse_bytes(re.sub(r"(?i)(?<=[mgt])b$", "iB", text.strip()))


def parse_count(value: object) -> int:
    """A count of slots, GPUs or the like.

    >>> parse_count("4"), parse_count(2)
    (4, 2)
    """
    count = read_quantity(value, {"": 1})
    if count is None or count % 1 or count < 1:
        raise BadInputError(f"{value!r} is not a count. Give a whole number of 1 or more.")
    return int(count)


def format_bytes(size_bytes: int) -> str:
    """
    >>> format_bytes(3413 * MIB), format_bytes(149 * MIB), format_bytes(0)
    ('3.3 GiB', '149 MiB', '0 B')
    """
    for unit, name, decimals in _SIZE_FORMATS:
        if abs(size_bytes) >= unit:
            return f"{size_bytes / unit:.{decimals}f} {name}"
    return f"{size_bytes} B"


def format_gb(size_bytes: int) -> str:
    """Decimal, for figures that were published so.

    >>> format_gb(12_700_000_000), format_gb(1600 * GB)
    ('12.7 GB', '1,600 GB')
    """
    return f"{round(size_bytes / GB, 2):,g} GB"


def format_tokens(tokens: int) -> str:
    """Short where that is exact, so that the text can be typed back.

    >>> format_tokens(262144), format_tokens(1048576), format_tokens(10000)
    ('256K', '1M', '10000')
    """
    for unit, name in ((MIB, "M"), (KIB, "K")):
        if tokens and tokens % unit == 0:
            return f"{tokens // unit}{name}"
    return str(tokens)


def format_count(count: int, noun: str) -> str:
    """
    >>> format_count(1, "slot"), format_count(4, "slot")
    ('1 slot', '4 slots')
    """
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_list(words: Iterable[str], last: str = "and") -> str:
    """
    >>> format_list("a"), format_list("ab"), format_list("abc", "or")
    ('a', 'a and b', 'a, b or c')
    """
    listed = list(words)
    return f" {last} ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def read_quantity(value: object, units: Mapping[str, int]) -> Decimal | None:
    """A number times its unit, or None for any other text."""
    # Going through the text also turns away YAML's booleans, lists and null.
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if match is None or match[2] not in units:
        return None
    return Decimal(re.sub("[,_]", "", match[1])) * units[match[2]]
