"""`ollama-deploy cost`: self-hosting against an API."""

from functools import partial
from typing import Annotated, NamedTuple

import typer

from ollama_deploy.calculator.calculation import calculate
from ollama_deploy.calculator.cost import Hosting, compare_costs, owned, rented
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.cli import options
from ollama_deploy.cli.estimating import EngineOption, ModelOptions, chosen_context, chosen_target
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.cost import cost_lines
from ollama_deploy.report.phrases import speed_summary
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.sizing.presets import Preset
from ollama_deploy.tables import table
from ollama_deploy.units import (
    Price,
    parse_daily_hours,
    parse_depth,
    parse_months,
    parse_price,
    parse_rate,
    parse_volume,
    parse_watts,
)
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION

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


@with_groups(omit=("overhead", "backend", "max_load"))
def cost(
    *,
    prices: Prices,
    tokens: Annotated[
        Text, option("COUNT", "Tokens generated each month: 50M.", show_default="all that it can")
    ] = None,
    tokens_per_second: Annotated[Text, option("RATE", "Replaces the estimated speed.")] = None,
    depth: options.Depth = "0",
    engine: EngineOption = None,
    model: ModelOptions,
    machine: Machine,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Compare the monthly cost of owned or rented hardware with an API's."""
    volume = unless_auto("--tokens", parse_volume, tokens)
    rate = unless_auto("--tokens-per-second", parse_rate, tokens_per_second)
    tokens_held = parsed("--depth", parse_depth, depth)
    if (engine_name := model.engine(engine)) == COLIBRI:
        raise BadInputError(
            "The cost needs a speed, and for Colibri only an upper limit is known. "
            "Drop --engine, and give --tokens-per-second."
        )
    target = chosen_target(engine_name, machine, DEFAULT_OLLAMA_VERSION)
    quote = _quote(prices, machine.preset(), machine.cards())

    fit, notes = None, []  # with no model, only the stated speed is known
    if given(model):
        subject = model.subject(target, registry, offline=offline)
        asked = Setting(chosen_context(None, tokens_held, subject))
        result = calculate(subject, asked, target, tokens_held)
        label = f"{result.estimate.tag} ({result.estimate.quant})"
        if result.on and not (fit := result.on[1]).fits:
            notes.append(f"{label} does not fit the machine that is priced here: {fit.refusal}.")
        if rate is None and (estimated := result.speed.tokens_per_second):
            rate = estimated.expected
            notes.append(f"{label} {speed_summary(result.speed)}.")
    if rate is None:
        raise BadInputError(
            "The cost needs a speed. Give --tokens-per-second, or a MODEL that generates text "
            "(or --params) with --hardware or --bandwidth."
        )

    costs = compare_costs(quote.hosting, rate, quote.api_per_million, volume)
    notes += quote.notes
    if as_json:
        about = {"currency": quote.currency, "fits": fit and fit.fits, "notes": notes}
        print_json(costs.model_dump() | about)
    else:
        print(*cost_lines(costs, quote.currency, notes), sep="\n")
    if fit and not fit.fits:
        raise typer.Exit(1)


def _quote(typed: Prices, preset: Preset | None, cards: int) -> Quote:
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
