"""`ollama-deploy clients`: settings to paste into a client, from what the hosts serve now."""

import sys
from typing import Annotated

import typer

from ollama_deploy.cli.hosts import FleetOptions, VariableOptions
from ollama_deploy.cli.options import Json, Text, option, with_groups
from ollama_deploy.cli.output import print_json
from ollama_deploy.clients.advice import advise
from ollama_deploy.clients.gateway import fleet_offers
from ollama_deploy.clients.known import CLIENTS, find_client
from ollama_deploy.inventory.bind import DEFAULT_PORT
from ollama_deploy.report.clients import advice_lines, every_client_lines, host_lines
from ollama_deploy.ssh.fleet import run_on_hosts

_CLIENT = typer.Argument(
    metavar="[CLIENT]", help=f"{', '.join(client.name for client in CLIENTS)}. Default: all."
)


@with_groups()
def clients(
    fleet: FleetOptions,
    variables: VariableOptions,
    words: Annotated[list[str] | None, _CLIENT] = None,
    model: Annotated[Text, option("NAME", "The served name to make the default.")] = None,
    local_port: Annotated[
        int, option("N", "The port of the first tunnel, on this machine.", min=1, max=65535)
    ] = DEFAULT_PORT,
    as_json: Json = False,
) -> None:
    """Print a client's settings for the deployed models. Writes no file, and changes nothing."""
    chosen = [find_client(" ".join(words))] if words else CLIENTS
    outcomes = run_on_hosts("clients", [*fleet.for_ansible(), *variables.for_ansible()])
    # The tunnel's command is printed, so it is not given a variable, which may be a secret.
    files = [text for text in variables.extra_vars or () if text.startswith("@")]
    offers = fleet_offers(outcomes, local_port, variables._replace(extra_vars=files).for_ansible())
    advices = [advise(client, offers, model) for client in chosen]
    errors = [f"Error: {offer.label}: {problem}" for offer in offers for problem in offer.problems]
    aside = []
    if as_json:
        hosts = [offer.as_json() for offer in offers]
        print_json({"hosts": hosts, "clients": [advice.model_dump() for advice in advices]})
    elif words:
        [advice] = advices
        print(advice.text or "", end="")
        aside = [*advice_lines(advice), *host_lines(o for o in offers if o.host in advice.hosts)]
    else:
        for line in every_client_lines(offers, advices):
            print(line)
    sys.stdout.flush()
    sys.stderr.writelines(f"{line}\n" for line in (*aside, *errors))
    raise typer.Exit(1 if errors or not any(advice.text for advice in advices) else 0)
