"""The calculator's inputs as people type them: rates, bandwidths, periods and prices."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from ollama_deploy.errors import BadInputError
from ollama_deploy.units import parse_bytes, parse_tokens, read_quantity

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
    return 0 if read_quantity(text, _COUNTS) == 0 else parse_tokens(text)


def parse_margin(text: str) -> int:
    """A size that may be nothing."""
    return 0 if re.fullmatch(r"0\s*[a-z]*", text.strip().lower()) else parse_bytes(text)


def parse_percent(text: str) -> float:
    """
    >>> parse_percent("8%")
    0.08
    """
    percent = read_quantity(text.strip().removesuffix("%"), {"": 1})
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
    amount = read_quantity(text.strip().lower().removesuffix(suffix), units)
    if amount is None or amount < _SMALLEST:
        comma = " Write decimals with a point." if re.search(r"\d,\d\d?(?!\d)|^0,", text) else ""
        raise BadInputError(
            f"{shown or text!r} is not {kind}. Give an amount above zero, such as {example}.{comma}"
        )
    return float(amount)
