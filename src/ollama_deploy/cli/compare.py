"""`ollama-deploy compare`: one model on every preset."""

from typing import Annotated

import typer

from ollama_deploy.calculator.comparison import PresetPlan, plan_on_each, smallest_that_fits
from ollama_deploy.cli import machine, options, planning
from ollama_deploy.cli.output import print_json, print_table
from ollama_deploy.report import comparison
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.presets import all_presets, find_preset
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


def compare(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_HELP)],
    hardware_names: Annotated[
        list[str] | None,
        typer.Option("--hardware", metavar="NAME", help="Only these presets: l40s,h100."),
    ] = None,
    gpus: Annotated[
        str | None, typer.Option(metavar="N", help="How many, of the presets that are cards.")
    ] = None,
    quant: planning.Quants = None,
    sources: planning.Sources = None,
    context: planning.Context = "auto",
    min_context: planning.MinContext = "auto",
    parallel: planning.Parallel = "auto",
    kv_cache_type: planning.CacheType = "auto",
    priority: planning.Priority = "balanced",
    depth: options.Depth = "0",
    params: options.Params = None,
    ollama_version: options.OllamaVersion = DEFAULT_OLLAMA_VERSION,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Show the best plan and its speed on each preset, smallest machine first."""
    machines = _machines(hardware_names, machine.Machine(gpus=gpus).cards())
    request = planning.Wishes(
        quant,
        sources,
        context,
        min_context,
        parallel,
        kv_cache_type,
        priority,
        depth,
        ollama_version,
    ).request([model])
    descriptions = planning.described(request, params, registry, offline=offline)
    entries = plan_on_each(request, descriptions, machines)
    smallest = smallest_that_fits(entries)
    if as_json:
        fields = {"model": model, "fits": bool(smallest), "smallest": smallest and smallest.preset}
        print_json(fields | {"presets": [_fields(entry) for entry in entries]})
    else:
        rows = [comparison.comparison_row(entry) for entry in entries]
        print_table(comparison.HEADINGS, rows, comparison.NUMBER_COLUMNS)
        print(*comparison.comparison_footer(entries), sep="\n")
    if smallest is None:
        raise typer.Exit(1)


def _machines(texts: list[str] | None, gpus: int) -> dict[str, Hardware]:
    names = filter(str.strip, ",".join(texts or ()).split(","))
    presets = [options.parsed("--hardware", find_preset, name) for name in names] or all_presets()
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
