"""The options of `cost` that say what the machine and the API cost."""

from functools import partial
from typing import Annotated, NamedTuple

from ollama_deploy.amounts import Price, parse_daily_hours, parse_months, parse_price, parse_watts
from ollama_deploy.calculator.cost import Hosting, owned, rented
from ollama_deploy.cli.options import Text, given, option, parsed
from ollama_deploy.errors import BadInputError
from ollama_deploy.sizing.presets import Preset
from ollama_deploy.tables import table

_PER = {
    "--price": (),
    "--electricity": ("kwh",),
    "--hourly": ("hour", "h", "hr"),
    "--api-price": ("million tokens", "million", "m", "1m", "mtok", "m tokens", "1m tokens"),
}
_MEANINGS = {
    "--price": "of the hardware",
    "--lifetime": "such as 3y",
    "--power": "in watts",
    "--electricity": "per kWh",
    "--api-price": "per million generated tokens",
}
_option = partial(option, panel="Prices")


class Prices(NamedTuple):
    api_price: Annotated[Text, _option("PRICE", "Per million tokens that the API generates.")] = (
        None
    )
    price: Annotated[Text, _option("PRICE", "Owned: what all the hardware cost.")] = None
    lifetime: Annotated[Text, _option("PERIOD", "Owned: how long it serves, such as 3y.")] = None
    power: Annotated[Text, _option("WATTS", "Owned: what it draws while it generates.")] = None
    electricity: Annotated[Text, _option("PRICE", "Owned: the price of a kWh.")] = None
    hourly: Annotated[Text, _option("PRICE", "Rented: per hour, for the whole machine.")] = None
    hours: Annotated[str, _option("N", "Hours a day that the machine is on, or rented.")] = "24"


class Quote(NamedTuple):
    hosting: Hosting
    api_per_million: float
    currency: str
    notes: list[str]


def quote(typed: Prices, preset: Preset | None, cards: int) -> Quote:
    hours_a_day = parsed("--hours", parse_daily_hours, typed.hours)
    is_rental = typed.hourly is not None
    if is_rental and (mixed := list(given(typed, ignore=("api_price", "hourly", "hours")))):
        raise BadInputError(
            f"--hourly is for a rental, and {mixed[0]} for owned hardware. Drop one of them."
        )
    defaults, notes = _defaults(typed, preset, cards) if preset and not is_rental else ({}, [])
    texts = defaults | given(typed)
    prices = {flag: _price(flag, texts[flag]) for flag in _PER if flag in texts}
    needed = ["--api-price"] if is_rental else _MEANINGS
    if missing := [f"{flag} ({_MEANINGS[flag]})" for flag in needed if flag not in texts]:
        rental = "" if is_rental else " For a rental, give --hourly and --api-price."
        raise BadInputError(f"The cost needs more figures. Add {', '.join(missing)}.{rental}")
    if is_rental:
        hosting = rented(prices["--hourly"].amount, hours_a_day)
    else:
        hosting = owned(
            prices["--price"].amount,
            parsed("--lifetime", parse_months, texts["--lifetime"]),
            parsed("--power", parse_watts, texts["--power"]),
            prices["--electricity"].amount,
            hours_a_day,
        )
    return Quote(hosting, prices["--api-price"].amount, _currency(prices), notes)


def _defaults(typed: Prices, preset: Preset, cards: int) -> tuple[dict[str, str], list[str]]:
    row, defaults, notes = table("prices").get(preset.key, {}), {}, []
    if typed.price is None and "price" in row:
        defaults["--price"] = f"${cards * row['price']}"
        alone = ", without a computer around it" if preset.kind == "nvidia" else ""
        notes.append(
            f"The price is the {preset.name}'s at its launch in {row['priced']}, "
            f"${row['price']:,}{alone}. Give today's with --price."
        )
    if typed.power is None and "watts" in row:
        defaults["--power"] = str(cards * row["watts"])
        notes.append(f"The power is the {preset.name}'s TDP, {row['watts']} W; --power sets it.")
    return defaults, notes


def _price(flag: str, text: str) -> Price:
    return parsed(flag, lambda text: parse_price(text, _PER[flag]), text)


def _currency(prices: dict[str, Price]) -> str:
    flags = {price.currency: flag for flag, price in prices.items() if price.currency}
    if len(flags) > 1:
        found = " and ".join(f"{flag} is in {currency}" for currency, flag in flags.items())
        raise BadInputError(f"{found}. Use one currency; a preset's default --price is in $.")
    return next(iter(flags), "")
