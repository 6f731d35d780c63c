"""`ollama-deploy compare`: one model on every preset."""

from typing import Annotated

import typer

from ollama_deploy.cli import options
from ollama_deploy.cli.options import Text, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json, print_table
from ollama_deploy.cli.plan import Wishes
from ollama_deploy.report import plan as report
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.sizing.planner import plan
from ollama_deploy.sizing.presets import all_presets, find_preset
from ollama_deploy.units import parse_count


@with_groups(omit=("resident", "spread"))
def compare(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    *,
    hardware: Annotated[list[str] | None, option("NAME", "Only these presets: l40s,h100.")] = None,
    gpus: Annotated[Text, option("N", "How many cards, for presets that are a card.")] = None,
    wishes: Wishes,
    as_json: options.Json = False,
) -> None:
    """Show the best plan and its speed on each preset, smallest machine first."""
    machines = _machines(hardware, unless_auto("--gpus", parse_count, gpus) or 1)
    request = wishes.request([model])
    descriptions = wishes.describe(request.models)
    by_size = sorted(machines, key=lambda name: machines[name].usable_bytes)
    plans = {name: plan(request, descriptions, machines[name]) for name in by_size}
    smallest = next((name for name in by_size if plans[name].fits), None)
    if as_json:
        fields = {"model": model, "fits": bool(smallest), "smallest": smallest}
        print_json(fields | {"presets": [_fields(name, plans[name]) for name in by_size]})
    else:
        rows = [report.comparison_row(name, plans[name]) for name in by_size]
        print_table(report.COMPARISON_HEADINGS, rows, report.COMPARISON_NUMBERS)
        print(*report.comparison_footer(plans, smallest), sep="\n")
    raise typer.Exit(0 if smallest else 1)


def _machines(texts: list[str] | None, gpus: int) -> dict[str, Hardware]:
    names = filter(str.strip, ",".join(texts or ()).split(","))
    presets = [parsed("--hardware", find_preset, name) for name in names] or all_presets()
    machines = {}
    for preset in presets:
        cards = gpus if preset.kind == "nvidia" else 1
        label = f"{cards} x {preset.key}" if cards > 1 else preset.key
        machines[label] = preset.hardware(gpus=cards)
    return machines


def _fields(preset: str, chosen: Plan) -> dict[str, object]:
    verdict = {"fits": chosen.fits, "refusal": chosen.refusal, "notes": chosen.notes}
    return {"hardware": preset} | chosen.models[0].model_dump() | verdict
