"""`ollama-deploy cost`: self-hosting against an API."""

from typing import Annotated, NamedTuple

import typer

from ollama_deploy.amounts import parse_depth, parse_rate, parse_volume
from ollama_deploy.calculator.calculation import Calculation, calculate
from ollama_deploy.calculator.cost import compare_costs
from ollama_deploy.calculator.engines import COLIBRI
from ollama_deploy.calculator.serving import Asked
from ollama_deploy.cli import machine, options, pricing
from ollama_deploy.cli.estimating import Model, chosen_context, chosen_target
from ollama_deploy.cli.options import parsed, unless_auto
from ollama_deploy.cli.output import print_json
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.cost import cost_lines
from ollama_deploy.report.phrases import speed_summary
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


class _Throughput(NamedTuple):
    rate: float
    notes: list[str]
    fits: bool | None = None  # None where no model was put on a machine


def cost(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=options.MODEL_HELP)] = None,
    api_price: pricing.ApiPrice = None,
    price: pricing.Purchase = None,
    lifetime: pricing.Lifetime = None,
    power: pricing.Power = None,
    electricity: pricing.Electricity = None,
    hourly: pricing.Hourly = None,
    hours: pricing.Hours = "24",
    tokens: Annotated[
        str | None,
        typer.Option(
            metavar="COUNT", help="Generated each month: 50M.", show_default="all that it can"
        ),
    ] = None,
    tokens_per_second: Annotated[
        str | None, typer.Option(metavar="RATE", help="Replaces the estimated speed.")
    ] = None,
    depth: options.Depth = "0",
    engine: options.EngineName = None,
    quant: options.Format = None,
    params: options.Params = None,
    active_params: options.ActiveParams = None,
    weights: options.Weights = None,
    hardware_name: machine.Name = None,
    gpus: machine.Gpus = None,
    memory: machine.Memory = None,
    usable: machine.Usable = None,
    bandwidth: machine.Bandwidth = None,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Compare the monthly cost of owned or rented hardware with an API's."""
    model = Model(name, params, active_params, weights, quant)
    host = machine.Machine(hardware_name, gpus, memory, usable, bandwidth)
    volume = unless_auto("--tokens", parse_volume, tokens)
    rate = unless_auto("--tokens-per-second", parse_rate, tokens_per_second)
    tokens_held = parsed("--depth", parse_depth, depth)
    if (engine_name := model.engine(engine)) == COLIBRI:
        raise BadInputError("Colibri has only a ceiling. Drop --engine; give --tokens-per-second.")
    target = chosen_target(engine_name, host, DEFAULT_OLLAMA_VERSION)
    typed = {
        "--api-price": api_price,
        "--price": price,
        "--lifetime": lifetime,
        "--power": power,
        "--electricity": electricity,
        "--hourly": hourly,
    }
    quote = pricing.quote(typed, hours, host.preset(), host.cards())

    calculation = None
    if any(text is not None for text in model):
        subject = model.subject(target, registry, offline=offline)
        asked = Asked(chosen_context(None, tokens_held, subject), depth=tokens_held)
        calculation = calculate(subject, asked, target)
    throughput = _throughput(rate, calculation)
    costs = compare_costs(quote.hosting, throughput.rate, quote.api_per_million, volume)
    notes = [*throughput.notes, *quote.notes]
    if as_json:
        about = {"currency": quote.currency, "fits": throughput.fits, "notes": notes}
        print_json(costs.model_dump() | about)
    else:
        print(*cost_lines(costs, quote.currency, notes), sep="\n")
    if throughput.fits is False:
        raise typer.Exit(1)


def _throughput(stated: float | None, calculation: Calculation | None) -> _Throughput:
    estimated = calculation.speed.tokens_per_second if calculation else None
    rate = stated or (estimated.expected if estimated else None)
    if rate is None:
        raise BadInputError(
            "The cost needs a speed. Give --tokens-per-second, or a MODEL that generates text "
            "(or --params) with --hardware or --bandwidth."
        )
    if calculation is None:
        return _Throughput(rate, [])
    subject = f"{calculation.estimate.tag} ({calculation.estimate.quant})"
    notes = [] if stated else [f"{subject} {speed_summary(calculation.speed)}."]
    fit = calculation.on[1] if calculation.on else None
    if fit and not fit.fits:
        notes.insert(0, f"{subject} does not fit, so these costs cannot be had: {fit.refusal}.")
    return _Throughput(rate, notes, fit.fits if fit else None)
