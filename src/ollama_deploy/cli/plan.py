"""`ollama-deploy plan`: the playbook's planner, with a preset in place of a host."""

import sys
from typing import Annotated

import typer

from ollama_deploy.cli import machine, options, planning
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.sizing import planner
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION


def plan(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=options.MODEL_HELP)],
    hardware_name: machine.Name = None,
    gpus: machine.Gpus = None,
    memory: machine.Memory = None,
    usable: machine.Usable = None,
    bandwidth: machine.Bandwidth = None,
    overhead: machine.Overhead = None,
    backend: machine.BackendName = None,
    max_load: machine.MaxLoad = None,
    quant: planning.Quants = None,
    sources: planning.Sources = None,
    context: planning.Context = "auto",
    min_context: planning.MinContext = "auto",
    parallel: planning.Parallel = "auto",
    kv_cache_type: planning.CacheType = "auto",
    priority: planning.Priority = "balanced",
    resident: Annotated[
        bool, typer.Option("--resident", help="Keep all the models loaded together.")
    ] = False,
    spread: Annotated[
        bool, typer.Option("--spread", help="Use every GPU, even if one would do.")
    ] = False,
    depth: options.Depth = "0",
    params: options.Params = None,
    ollama_version: options.OllamaVersion = DEFAULT_OLLAMA_VERSION,
    registry: options.Registry = None,
    offline: options.Offline = False,
    as_json: options.Json = False,
) -> None:
    """Choose the quant, context, slots and cache type that make the most of a machine."""
    hardware = machine.Machine(
        hardware_name, gpus, memory, usable, bandwidth, overhead, backend, max_load
    ).hardware()
    if hardware is None:
        raise BadInputError(
            "A plan needs a machine. Add --hardware NAME ('ollama-deploy hardware' lists them), "
            "or --memory SIZE for any NVIDIA card."
        )
    wishes = planning.Wishes(
        quant,
        sources,
        context,
        min_context,
        parallel,
        kv_cache_type,
        priority,
        depth,
        ollama_version,
    )
    request = wishes._replace(resident=resident, spread=spread).request(models)
    descriptions = planning.described(request, params, registry, offline=offline)
    result = planner.plan(request, descriptions, hardware)
    _show(result, hardware, as_json=as_json)
    if not result.fits:
        raise typer.Exit(1)


def _show(result: Plan, hardware: Hardware, *, as_json: bool) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    elif sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_plan

        show_plan(result, hardware)
    else:
        print(*plan_lines(result, hardware), sep="\n")
        if result.fits:
            settings = (f"  {name}={value}" for name, value in result.environment.items())
            print("Server environment:", *settings, sep="\n")
