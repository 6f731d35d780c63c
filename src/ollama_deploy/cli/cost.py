"""`ollama-deploy cost`: self-hosting against an API."""

from functools import partial
from typing import Annotated, NamedTuple

import typer

from ollama_deploy import quantities
from ollama_deploy.calculator.calculation import Calculation
from ollama_deploy.calculator.cost import Costs, owned, rented
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.cli import options
from ollama_deploy.cli.estimating import EngineOption, ModelOptions, chosen_context, chosen_target
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json, width
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.cost import cost_lines
from ollama_deploy.report.phrases import speed_summary
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.sizing.presets import Preset
from ollama_deploy.tables import table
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


class Quote:
    """The prices that were typed and, for owned hardware, the preset's in place of missing ones."""

    def __init__(self, typed: Prices, machine: Machine) -> None:
        preset, cards = machine.preset(), machine.cards()
        hours_a_day = parsed("--hours", quantities.parse_daily_hours, typed.hours)
        is_rental = typed.hourly is not None
        if is_rental and (mixed := list(given(typed, ignore=("api_price", "hourly", "hours")))):
            raise BadInputError(
                f"--hourly is for a rental, and {mixed[0]} for owned hardware. Drop one of them."
            )
        self.notes: list[str] = []
        texts = given(typed)
        if preset and not is_rental:
            self._add_defaults(texts, preset, cards)
        prices = {
            flag: parsed(flag, partial(quantities.parse_price, per=per), texts[flag])
            for flag, per in _PER.items()
            if flag in texts
        }
        needed = ["--api-price"] if is_rental else _MEANINGS
        if missing := [f"{flag} ({_MEANINGS[flag]})" for flag in needed if flag not in texts]:
            rental = "" if is_rental else " For a rental, give --hourly and --api-price."
            raise BadInputError(f"The cost needs more figures. Add {', '.join(missing)}.{rental}")
        if is_rental:
            self.hosting = rented(prices["--hourly"].amount, hours_a_day)
        else:
            months = parsed("--lifetime", quantities.parse_months, texts["--lifetime"])
            watts = parsed("--power", quantities.parse_watts, texts["--power"])
            price, per_kwh = prices["--price"].amount, prices["--electricity"].amount
            self.hosting = owned(price, months, watts, per_kwh, hours_a_day)
        flags = {found.currency: flag for flag, found in prices.items() if found.currency}
        if len(flags) > 1:
            each = " and ".join(f"{flag} is in {currency}" for currency, flag in flags.items())
            raise BadInputError(f"{each}. Use one currency; a preset's default --price is in $.")
        self.api_price, self.currency = prices["--api-price"].amount, next(iter(flags), "")

    def _add_defaults(self, texts: dict[str, str], preset: Preset, cards: int) -> None:
        row, name = table("prices").get(preset.key, {}), preset.name
        if "--price" not in texts and "price" in row:
            texts["--price"] = f"${cards * row['price']}"
            alone = ", without a computer around it" if preset.is_card else ""
            self.notes.append(
                f"The price is the {name}'s at its launch in {row['priced']}, "
                f"${row['price']:,}{alone}. Give today's with --price."
            )
        if "--power" not in texts and "watts" in row:
            texts["--power"] = str(cards * row["watts"])
            self.notes.append(f"The power is the {name}'s TDP, {row['watts']} W; --power sets it.")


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
    volume = unless_auto("--tokens", quantities.parse_volume, tokens)
    rate = unless_auto("--tokens-per-second", quantities.parse_rate, tokens_per_second)
    tokens_held = parsed("--depth", quantities.parse_depth, depth)
    if (engine_name := model.engine(engine)) == COLIBRI:
        raise BadInputError(
            "The cost needs a speed, and for Colibri only an upper limit is known. "
            "Drop --engine, and give --tokens-per-second."
        )
    target = chosen_target(engine_name, machine, DEFAULT_OLLAMA_VERSION)
    quote = Quote(prices, machine)

    fit, notes = None, []  # with no model, only the stated speed is known
    if given(model):
        subject = model.subject(target, registry, offline=offline)
        asked = Setting(chosen_context(None, tokens_held, subject))
        result = Calculation(subject, asked, target, tokens_held)
        label = f"{result.estimate.tag} ({result.estimate.quant})"
        if (fit := result.fit) and not fit.fits:
            notes.append(f"{label} does not fit the machine that is priced here: {fit.refusal}.")
        if rate is None and (estimated := result.speed.tokens_per_second):
            rate = estimated.expected
            notes.append(f"{label} {speed_summary(result.speed)}.")
    if rate is None:
        raise BadInputError(
            "The cost needs a speed. Give --tokens-per-second, or a MODEL that generates text "
            "(or --params) with --hardware or --bandwidth."
        )

    costs = Costs(quote.hosting, rate, quote.api_price, volume)
    notes += quote.notes
    if as_json:
        about = {"currency": quote.currency, "fits": fit and fit.fits, "notes": notes}
        print_json(vars(costs) | about)
    else:
        print(*cost_lines(costs, quote.currency, notes, width()), sep="\n")
    if fit and not fit.fits:
        raise typer.Exit(1)
