"""The plan as a run prints it."""

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.report.plain import wrapped
from ollama_deploy.report.plan import plan_lines


def deployment_lines(deployment: Deployment) -> list[str]:
    return plan_lines(deployment.plan, deployment.platform.hardware) + _notes(deployment.notes)


def misfit_lines(error: DoesNotFitError) -> list[str]:
    return plan_lines(error.plan, error.hardware) + _notes(error.notes)


def _notes(notes: tuple[str, ...]) -> list[str]:
    return wrapped([f"Note: {note}" for note in notes])
