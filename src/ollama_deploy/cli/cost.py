"""`ollama-deploy cost`: self-hosting against an API."""

from typing import Annotated

import typer

from ollama_deploy.amounts import parse_depth, parse_rate, parse_volume
from ollama_deploy.calculator.calculation import calculate
from ollama_deploy.calculator.cost import compare_costs
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.cli import options, pricing
from ollama_deploy.cli.estimating import EngineOption, ModelOptions, chosen_context, chosen_target
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import Text, given, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.cost import cost_lines
from ollama_deploy.report.phrases import speed_summary
from ollama_deploy.sizing.engines import Setting
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


@with_groups(omit=("overhead", "backend", "max_load"))
def cost(
    *,
    prices: pricing.Prices,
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
    quote = pricing.quote(prices, machine.preset(), machine.cards())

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
