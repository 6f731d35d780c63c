"""`ollama-deploy status`: one read-only look at an inventory's hosts."""

import typer

from ollama_deploy.cli.hosts import FleetOptions, VariableOptions
from ollama_deploy.cli.options import Json, with_groups
from ollama_deploy.cli.output import print_json, width
from ollama_deploy.report.status import status_lines
from ollama_deploy.ssh.fleet import run_on_hosts
from ollama_deploy.status.fleet import host_entry
from ollama_deploy.status.gateway import gateway_entry
from ollama_deploy.status.gateway_state import gateway_states


@with_groups()
def status(fleet: FleetOptions, variables: VariableOptions, as_json: Json = False) -> None:
    """Show each host's and gateway's health, models and drift. Exits 1 if one is unhealthy."""
    outcomes = run_on_hosts("status", [*fleet.for_ansible(), *variables.for_ansible()])
    hosts = list(map(host_entry, outcomes))
    gateways = list(map(gateway_entry, gateway_states(outcomes).values()))
    is_healthy = all(entry["healthy"] for entry in (*hosts, *gateways))
    if as_json:
        print_json({"healthy": is_healthy, "hosts": hosts, "gateways": gateways})
    else:
        print(*status_lines(hosts, width(), gateways), sep="\n")
    raise typer.Exit(0 if is_healthy else 1)
