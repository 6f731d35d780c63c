"""A host's figures, from how far the playbook got with it."""

from ollama_deploy.bench.results import HostFigures
from ollama_deploy.ssh.ansible_command import with_vault_advice
from ollama_deploy.ssh.fleet import HostOutcome


def host_figures(outcome: HostOutcome) -> HostFigures:
    if measured := outcome.results.get("bench"):
        return HostFigures.model_validate(measured["host"])
    state = "is unreachable" if outcome.is_unreachable else "could not be measured"
    return HostFigures(problems=(f"The host {state}. {with_vault_advice(outcome.failure or '')}",))
