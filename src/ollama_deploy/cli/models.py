"""`ollama-deploy models`: the catalogue, or the best plan of each model that fits a machine."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, NamedTuple

import typer

from ollama_deploy.calculator.shortlist import Listed, best_plan, listed, reaches
from ollama_deploy.cli import options
from ollama_deploy.cli.machine import Machine
from ollama_deploy.cli.options import given, listed_words, option, parsed, with_groups
from ollama_deploy.cli.output import print_json, print_table, print_text
from ollama_deploy.cli.plan import Wishes
from ollama_deploy.errors import BadInputError
from ollama_deploy.models.capabilities import KNOWN
from ollama_deploy.report import models as report
from ollama_deploy.sizing.hardware import Hardware
from ollama_deploy.sizing.request import PlanRequest, parse_word

_SYNONYMS = {"tool": "tools", "reasoning": "thinking", "embeddings": "embedding"}
_WITHOUT_A_MACHINE = ("quants", "context", "min_context", "ollama_version", "offline")
_switch = partial(typer.Option, rich_help_panel="Capabilities")


class Capabilities(NamedTuple):
    words: Annotated[
        list[str] | None,
        option(
            "NAME",
            "Only models with all of these: tools,vision.",
            *("--capability", "--capabilities"),
            panel="Capabilities",
        ),
    ] = None
    tools: Annotated[bool, _switch("--tools", help="Only models that call tools.")] = False
    vision: Annotated[bool, _switch("--vision", help="Only models that read images.")] = False
    thinking: Annotated[bool, _switch("--thinking", help="Only models that reason.")] = False
    embedding: Annotated[bool, _switch("--embedding", help="Only embedders.")] = False

    def wanted(self) -> set[str]:
        parse = partial(parse_word, known=KNOWN, kind="a capability", aliases=_SYNONYMS)
        typed = {parsed("--capability", parse, word) for word in listed_words(self.words, " ")}
        return typed | {name for name, value in self._asdict().items() if value is True}


@with_groups(omit=("sources", "resident", "params", "registry"))
def models(
    machine: Machine, capabilities: Capabilities, wishes: Wishes, as_json: options.Json = False
) -> None:
    """List the built-in catalogue or, for a machine, the best plan of each model that fits.

    --quant, --min-context and --min-speed also leave out the models that cannot meet them.
    """
    hardware, request = machine.hardware(), wishes.request([""])
    if hardware is None:
        for flag in given(machine) | given(wishes, ignore=_WITHOUT_A_MACHINE):
            raise BadInputError(f"{flag} is for plans, and no machine is named. Add --hardware.")
    elif request.min_speed and not hardware.buses:
        raise BadInputError(
            "--min-speed needs the memory bandwidth of this machine, which is not known. "
            "Add --bandwidth."
        )
    found = list(listed(request, capabilities.wanted()))
    if hardware is None:
        count = _print_catalogue(found, as_json)
    else:
        count = _print_plans(found, request, hardware, as_json)
    raise typer.Exit(0 if count else 1)


def _print_catalogue(found: Sequence[Listed], as_json: bool) -> int:
    found = sorted(found, key=lambda m: (m.description.name.partition(":")[0], m.parameters))
    if as_json:
        print_json({"models": list(map(report.catalogue_fields, found))})
    else:
        rows = list(map(report.catalogue_cells, found))
        print_table(report.CATALOGUE_HEADINGS, rows, report.CATALOGUE_NUMBERS)
        print_text([report.catalogue_footer(len(found))])
    return len(found)


def _print_plans(
    found: Sequence[Listed], request: PlanRequest, hardware: Hardware, as_json: bool
) -> int:
    largest_first = sorted(found, key=lambda model: -model.parameters)
    fitting = [plan for model in largest_first if (plan := best_plan(request, model, hardware))]
    plans = [plan for plan in fitting if reaches(plan.models[0], request.min_speed or 0)]
    if as_json:
        machine = {"hardware": hardware.name, "usable_bytes": hardware.usable_bytes}
        rows = [plan.models[0].model_dump() | {"notes": plan.notes} for plan in plans]
        print_json(machine | {"models": rows})
    else:
        planned = [plan.models[0] for plan in plans]
        print_table(
            report.PLAN_HEADINGS, list(map(report.plan_cells, planned)), report.PLAN_NUMBERS
        )
        print_text(report.plans_footer(planned, hardware, len(found), len(fitting)))
    return len(plans)
