"""The plan, and what became of it, as a run prints them."""

from collections.abc import Mapping
from typing import Any

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.report.plain import wrapped
from ollama_deploy.report.plan import plan_lines


def deployment_lines(deployment: Deployment) -> list[str]:
    return plan_lines(deployment.plan, deployment.platform.hardware) + wrapped((), deployment.notes)


def misfit_lines(error: DoesNotFitError) -> list[str]:
    return plan_lines(error.plan, error.hardware) + wrapped((), error.notes)


def outcome_lines(outcome: Mapping[str, Any]) -> list[str]:
    is_preview, actions = outcome["check_mode"], list(dict.fromkeys(outcome["actions"]))
    heading = "A real run would:" if is_preview else "What this run did:"
    lines = [heading, *(f"  {action}" for action in actions)] if actions else []
    if not outcome["verified"]:
        why = "check mode loads no model" if is_preview else "the run's tags left that out"
        lines.append(f"Nothing was verified, since {why}.")
    return lines + wrapped((), outcome["notes"])
