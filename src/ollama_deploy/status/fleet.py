"""A host's entry in the report, from how far the playbook got with it."""

from typing import Any

from ollama_deploy.ssh.ansible_command import with_vault_advice
from ollama_deploy.ssh.fleet import HostOutcome

_UNKNOWN = ("version", "route", "drift", "drift_unknown", "reloads", "reloads_since", "disk")


def host_entry(outcome: HostOutcome) -> dict[str, Any]:
    failure = outcome.failure and with_vault_advice(outcome.failure)
    if judged := outcome.results.get("status"):
        status = dict(judged["status"])
        if failure:  # of the preview, which takes nothing from what was seen before it
            status |= {"drift": None, "drift_unknown": failure}
        elif preview := outcome.results.get("preview"):
            status["drift"] = list(dict.fromkeys([*status["drift"], *preview["actions"]]))
    else:
        health = "unreachable" if outcome.is_unreachable else "unknown"
        status = {"health": health, "problems": [failure], "models": [], **dict.fromkeys(_UNKNOWN)}
    return {"name": outcome.name, "healthy": status["health"] == "healthy", **status}
