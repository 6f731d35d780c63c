"""`ollama-deploy bench`: measure the deployed models on their hosts."""

import json
import sys
from typing import Annotated

import typer

from ollama_deploy.bench.fleet import host_figures
from ollama_deploy.cli.hosts import FleetOptions, VariableOptions
from ollama_deploy.cli.options import Json, listed_words, option, parsed, switch, with_groups
from ollama_deploy.cli.output import print_json, width
from ollama_deploy.models.names import parse_name
from ollama_deploy.report.bench import bench_lines
from ollama_deploy.ssh.fleet import follow_on_hosts

_INTERRUPTED = 130


@with_groups()
def bench(
    fleet: FleetOptions,
    variables: VariableOptions,
    quick: Annotated[bool, switch("--quick", "Take about a minute, and not up to 30.")] = False,
    model: Annotated[
        list[str] | None, option("NAME", "Only this model. May be repeated.", "--model", "-m")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure each served model: its load, first token, speed at depth and with several clients.

    It unloads and loads models, and then puts back what was loaded.
    """
    names = listed_words(model)
    for name in names:
        parsed("--model", parse_name, name)
    asked = json.dumps({"__ollama_quick": quick, "__ollama_only_models": names})
    options = [*fleet.for_ansible(), *variables.for_ansible(), f"--extra-vars={asked}"]
    outcomes, was_interrupted = follow_on_hosts("bench", options, _say)
    hosts = {outcome.name: host_figures(outcome) for outcome in outcomes}
    is_complete = not any(host.problems for host in hosts.values())
    if as_json:
        entries = [{"name": name, **host.model_dump(mode="json")} for name, host in hosts.items()]
        print_json({"ok": is_complete, "quick": quick, "hosts": entries})
    else:
        print(*bench_lines(hosts, width()), sep="\n")
    raise typer.Exit(_INTERRUPTED if was_interrupted else 0 if is_complete else 1)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
