"""`ollama-deploy compare`: one model on every preset."""

from typing import Annotated

import typer

from ollama_deploy.calculator.comparison import PresetPlan, plan_on_each, smallest_that_fits
from ollama_deploy.cli import options
from ollama_deploy.cli.options import Text, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json, print_table
from ollama_deploy.cli.planning import Wishes
from ollama_deploy.report import comparison
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.presets import all_presets, find_preset
from ollama_deploy.units import parse_count


@with_groups(omit=("resident", "spread"))
def compare(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    *,
    hardware: Annotated[list[str] | None, option("NAME", "Only these presets: l40s,h100.")] = None,
    gpus: Annotated[Text, option("N", "How many, of the presets that are cards.")] = None,
    wishes: Wishes,
    as_json: options.Json = False,
) -> None:
    """Show the best plan and its speed on each preset, smallest machine first."""
    machines = _machines(hardware, unless_auto("--gpus", parse_count, gpus) or 1)
    request = wishes.request([model])
    entries = plan_on_each(request, wishes.describe(request.models), machines)
    smallest = smallest_that_fits(entries)
    if as_json:
        fields = {"model": model, "fits": bool(smallest), "smallest": smallest and smallest.preset}
        print_json(fields | {"presets": [_fields(entry) for entry in entries]})
    else:
        rows = [comparison.comparison_row(entry) for entry in entries]
        print_table(comparison.HEADINGS, rows, comparison.NUMBER_COLUMNS)
        print(*comparison.comparison_footer(entries), sep="\n")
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


def _fields(entry: PresetPlan) -> dict[str, object]:
    plan = entry.plan
    verdict = {"fits": plan.fits, "refusal": plan.refusal, "notes": plan.notes}
    return {"hardware": entry.preset} | plan.models[0].model_dump() | verdict
