"""`ollama-deploy compare`: one model on every preset."""

from typing import Annotated

import typer

from ollama_deploy.calculator.comparison import Compared, Comparison
from ollama_deploy.cli import options
from ollama_deploy.cli.options import Text, listed_words, option, parsed, unless_auto, with_groups
from ollama_deploy.cli.output import print_json, print_table, print_text
from ollama_deploy.cli.plan import Wishes
from ollama_deploy.errors import BadInputError
from ollama_deploy.quantities import parse_ram_gb_s
from ollama_deploy.report import comparison as report
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.presets import Preset, all_presets, find_preset, kernel_ram_bytes
from ollama_deploy.units import parse_count, parse_installed_bytes


@with_groups(omit=("resident", "spread"))
def compare(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    *,
    hardware: Annotated[list[str] | None, option("NAME", "Only these presets: l40s,h100.")] = None,
    gpus: Annotated[
        Text, option("N", "How many of each card.", show_default="the fewest that fit")
    ] = None,
    ram: Annotated[Text, option("SIZE", "The RAM beside each card, for experts: 64GB.")] = None,
    ram_bandwidth: Annotated[Text, option("GB/S", "Its bandwidth, or modules: DDR5-5600.")] = None,
    wishes: Wishes,
    as_json: options.Json = False,
) -> None:
    """Show the best plan and its speed on each preset, smallest machine first."""
    named = [parsed("--hardware", find_preset, name) for name in listed_words(hardware)]
    presets = list(dict.fromkeys(named)) or all_presets()
    installed_bytes = unless_auto("--ram", parse_installed_bytes, ram)
    ram_bytes = installed_bytes and kernel_ram_bytes(installed_bytes)
    ram_gb_s = unless_auto("--ram-bandwidth", parse_ram_gb_s, ram_bandwidth)
    if (ram_bytes or ram_gb_s) and not any(preset.is_card for preset in presets):
        raise BadInputError(
            "--ram and --ram-bandwidth are for the RAM beside a card, and none of these presets is "
            "a card. Drop them, or use 'ollama-deploy plan' to change a whole machine."
        )

    def build(preset: Preset, cards: int) -> Hardware:
        if not preset.is_card:
            return preset.hardware()
        return preset.hardware(gpus=cards, ram_bytes=ram_bytes, ram_gb_s=ram_gb_s)

    cards, request = unless_auto("--gpus", parse_count, gpus), wishes.request([model])
    result = Comparison(request, wishes.describe(request.models), presets, build, cards)
    if as_json:
        smallest = result.smallest and result.smallest.label
        fields = {"model": model, "fits": bool(smallest), "smallest": smallest}
        print_json(fields | {"presets": [_fields(result, row) for row in result.rows]})
    else:
        rows = result.rows if named else report.one_for_each_preset(result.rows)
        print_table(report.HEADINGS, list(map(report.cells, rows)), report.NUMBERS)
        print_text(report.footer(result), report.shared_notes(rows))
    raise typer.Exit(0 if result.smallest else 1)


def _fields(result: Comparison, row: Compared) -> dict[str, object]:
    machine = {"hardware": row.label, "preset": row.preset.key, "gpus": len(row.hardware.gpus)}
    verdict = {"fits": row.plan.fits, "refusal": result.refusal(row), "notes": row.plan.notes}
    return machine | row.plan.models[0].model_dump() | verdict
