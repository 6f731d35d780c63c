"""`ollama-deploy plan`: the playbook's planner, with a preset in place of a host."""

import sys
from typing import Annotated

import typer

from ollama_deploy.cli import options
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import with_groups
from ollama_deploy.cli.planning import Wishes
from ollama_deploy.errors import BadInputError
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.sizing import planner


@with_groups()
def plan(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help=options.MODEL_HELP)],
    machine: Machine,
    wishes: Wishes,
    as_json: options.Json = False,
) -> None:
    """Choose the quant, context, slots and cache type that make the most of a machine."""
    hardware = machine.hardware()
    if hardware is None:
        raise BadInputError(
            "A plan needs a machine. Add --hardware NAME ('ollama-deploy hardware' lists them), "
            "or --memory SIZE for any NVIDIA card."
        )
    request = wishes.request(models)
    result = planner.plan(request, wishes.describe(request.models), hardware)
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
    raise typer.Exit(0 if result.fits else 1)
