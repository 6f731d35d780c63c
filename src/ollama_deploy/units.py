"""Sizes, counts, rates and prices, read as people type them and printed as they expect them."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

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
_COUNTS = {"": 1, "k": 1000, "m": 10**6, "million": 10**6, "t": 10**12}
_COUNTS |= dict.fromkeys(("b", "g", "bn", "billion"), 10**9)
_MB_S = {"": 1000, "mb": 1, "gb": 1000, "tb": 10**6}
_RAM_MODULES = re.compile(
    r"(?:(?:lp)?ddr[345]x?[- ]?|(?=\d+ ?m[th]))(?P<rate>[1-9]\d{3,4}) ?(?:mt/s|mhz)?"
    r"(?: ?x ?(?P<channels>[1-9]\d?))?",
    re.ASCII,
)
_FASTEST_RAM_GB_S = 2000  # anything more is a module's transfer rate
_WATTS = {"": 1, "w": 1, "watts": 1, "kw": 1000}
_MONTHS = dict.fromkeys(("m", "mo", "month", "months"), 1)
_MONTHS |= dict.fromkeys(("y", "yr", "yrs", "year", "years"), 12)
_CURRENCIES = {"$": "$", "us$": "$", "usd": "$", "€": "€", "eur": "€", "£": "£", "gbp": "£"}
_CURRENCY = "|".join(map(re.escape, _CURRENCIES))
_PRICE = re.compile(rf"({_CURRENCY})?\s*(.*?)\s*({_CURRENCY})?\s*(?:(?:/|per )\s*(.+))?")
_SMALLEST = Decimal("0.000001")
_FEWEST_PARAMETERS = 100_000


def parse_tokens(value: object) -> int:
    """A number of tokens. K is 1024.

    >>> parse_tokens("256K"), parse_tokens("1.5k"), parse_tokens("32,768"), parse_tokens(4096)
    (262144, 1536, 32768, 4096)
    """
    tokens = _quantity(value, _TOKEN_UNITS)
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
    size = _quantity(value, _BYTE_UNITS)
    if size is None or size < 1:
        raise BadInputError(
            f"{value!r} is not a size. Give an amount above zero and a unit, such as 48GB or 45GiB."
        )
    if size < MIB and _quantity(value, {"": 1}):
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
    count = _quantity(value, {"": 1})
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


def _quantity(value: object, units: Mapping[str, int]) -> Decimal | None:
    """A number times its unit, or None for any other text."""
    # Going through the text also turns away YAML's booleans, lists and null.
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if match is None or match[2] not in units:
        return None
    return Decimal(re.sub("[,_]", "", match[1])) * units[match[2]]


class Price(NamedTuple):
    amount: float
    currency: str = ""  # its symbol, if one was typed


def parse_parameters(text: str) -> int:
    """
    >>> parse_parameters("70B"), parse_parameters("135 m"), parse_parameters("7e9")
    (70000000000, 135000000, 7000000000)
    """
    spelled = re.sub(r"e\+?(0?6|0?9|12)$", lambda m: "mbt"[int(m[1]) // 3 - 2], text.lower())
    count = _positive(spelled, _COUNTS, "a number of parameters", "70B or 135M")
    if count < _FEWEST_PARAMETERS:
        raise BadInputError(f"{text!r} is too few parameters. Add a unit, as in 70B or 135M.")
    return round(count)


def parse_volume(text: str) -> float:
    """Tokens as APIs bill them: here a million is decimal.

    >>> parse_volume("50M")
    50000000.0
    """
    return _positive(text, _COUNTS, "a number of tokens", "50M or 1.5B")


def parse_depth(text: str) -> int:
    return 0 if _quantity(text, _COUNTS) == 0 else parse_tokens(text)


def parse_margin(text: str) -> int:
    """A size that may be nothing."""
    return 0 if re.fullmatch(r"0\s*[a-z]*", text.strip().lower()) else parse_bytes(text)


def parse_percent(text: str) -> float:
    """
    >>> parse_percent("8%")
    0.08
    """
    percent = _quantity(text.strip().removesuffix("%"), {"": 1})
    if percent is None or percent >= 100:
        raise BadInputError(f"{text!r} is not a percentage. Give one below 100%, such as 8%.")
    return float(percent / 100)


def parse_gb_s(text: str) -> float:
    """
    >>> parse_gb_s("1,008"), parse_gb_s("3.35 TB/s"), parse_gb_s("7000MB/s")
    (1008.0, 3350.0, 7.0)
    """
    return _positive(text, _MB_S, "a speed in GB/s", "256 or 3.35TB/s", suffix="/s") / 1000


def parse_ram_gb_s(text: str) -> float:
    """Also by the modules' name. A desktop or a laptop has two channels, each 8 bytes wide.

    >>> parse_ram_gb_s("DDR5-5600"), parse_ram_gb_s("ddr4 3200 x8"), parse_ram_gb_s("90GB/s")
    (89.6, 204.8, 90.0)
    """
    if modules := _RAM_MODULES.fullmatch(text.strip().lower()):
        return int(modules["rate"]) * 8 * int(modules["channels"] or 2) / 1000
    gb_s = _positive(text, _MB_S, "a speed of RAM", "90GB/s or DDR5-5600", suffix="/s") / 1000
    if gb_s > _FASTEST_RAM_GB_S:
        kind = "DDR5" if gb_s >= 4800 else "DDR4"
        raise BadInputError(f"no RAM reads {gb_s:g} GB/s. Did you mean '{kind}-{gb_s:g}'?")
    return gb_s


def parse_watts(text: str) -> float:
    return _positive(text, _WATTS, "a power in watts", "450 or 0.45kW")


def parse_rate(text: str) -> float:
    return _positive(text, {"": 1, "t": 1, "tok": 1, "tokens": 1}, "a speed", "40", suffix="/s")


def parse_daily_hours(text: str) -> float:
    hours = _positive(text, {"": 1, "h": 1, "hours": 1}, "a number of hours", "8")
    if hours > 24:
        raise BadInputError(f"{text!r} is more hours than a day has. Give 24 or fewer.")
    return hours


def parse_months(text: str) -> float:
    """A bare number is refused, since 3 could be years and 36 months.

    >>> parse_months("3y"), parse_months("18 months")
    (36.0, 18.0)
    """
    return _positive(text, _MONTHS, "a period with its unit", "3y or 36months")


def parse_price(text: str, per: tuple[str, ...] = ()) -> Price:
    """`per` lists the spellings of what the price may say that it is for.

    >>> parse_price("$1,999.50"), parse_price("0.30 EUR/kWh", ("kwh",))
    (Price(amount=1999.5, currency='$'), Price(amount=0.3, currency='€'))
    """
    match = _PRICE.fullmatch(" ".join(text.lower().split()))
    assert match is not None  # every part is optional
    before, number, after, unit = match.groups()
    if unit and unit not in per:
        wanted = f"per {per[0]}" if per else "of the whole"
        raise BadInputError(f"{text!r} is a price per {unit}. Give the price {wanted}.")
    if not per and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number):
        raise BadInputError(f"{text!r} is ambiguous. Write thousands as {number.replace('.', '')}.")
    amount = _positive(number, {"": 1, "k": 1000}, "a price", "$0.30 or 1,999", shown=text)
    return Price(amount, _CURRENCIES.get(before or after or "", ""))


def _positive(
    text: str, units: Mapping[str, int], kind: str, example: str, suffix: str = "", shown: str = ""
) -> float:
    amount = _quantity(text.strip().lower().removesuffix(suffix), units)
    if amount is None or amount < _SMALLEST:
        comma = " Write decimals with a point." if re.search(r"\d,\d\d?(?!\d)|^0,", text) else ""
        raise BadInputError(
            f"{shown or text!r} is not {kind}. Give an amount above zero, such as {example}.{comma}"
        )
    return float(amount)
