"""What the Ansible plugins call: plain data in, plain data out.

A refusal is returned and not raised, since Ansible buries an exception's message in its own.
"""

import functools
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, ParamSpec

from ollama_deploy.deploy.deployment import Deployment, decide, find_holdings
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.deploy.removal import plan_removal
from ollama_deploy.deploy.storage import named_store
from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.settings import Settings, parse_settings
from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.description import Description
from ollama_deploy.models.holdings import NOTHING_HELD, Holdings
from ollama_deploy.report.deployment import deployment_lines, misfit_lines
from ollama_deploy.report.verdict import summary_lines
from ollama_deploy.survey import Survey
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.problems import find_problems

Data = Mapping[str, Any]
Arguments = ParamSpec("Arguments")


def _refusing(step: Callable[Arguments, Data]) -> Callable[Arguments, Data]:
    @functools.wraps(step)
    def attempt(*arguments: Arguments.args, **named: Arguments.kwargs) -> Data:
        try:
            return {"refusal": None, **step(*arguments, **named)}
        except DoesNotFitError as error:
            return {"refusal": "\n".join(misfit_lines(error))}
        except DeployError as error:
            return {"refusal": str(error)}

    return attempt


def load_everything() -> None:
    """Do now the imports and the building of validators that the command line puts off."""
    import_module("ollama_deploy.models.registry")
    for kind in (Settings, Survey, Description, Deployment, Evidence):
        kind.model_rebuild()


@_refusing
def check_settings(variables: Data) -> Data:
    settings = parse_settings(variables)
    return {
        **settings.model_dump(mode="json"),
        "store": named_store(settings),
    }


@_refusing
def describe(variables: Data, survey: Data) -> Data:
    settings = parse_settings(variables)
    store, version = find_holdings(Survey.model_validate(survey), settings)
    held = Holdings(store.tags, frozenset(store.blobs))
    descriptions = describe_models(
        [model.request() for model in settings.models],
        registry=settings.registry,
        stored=NOTHING_HELD if settings.update_models else held,
        ollama_version=version,
    )
    return {"models": [description.model_dump(mode="json") for description in descriptions]}


@_refusing
def plan_deployment(survey: Data, variables: Data, described: Data) -> Data:
    if described["refusal"]:
        raise DeployError(described["refusal"])
    descriptions = [Description.model_validate(model) for model in described["models"]]
    deployment = decide(Survey.model_validate(survey), parse_settings(variables), descriptions)
    return {**deployment.model_dump(mode="json"), "report": "\n".join(deployment_lines(deployment))}


@_refusing
def plan_uninstall(survey: Data, variables: Data) -> Data:
    removal = plan_removal(Survey.model_validate(survey), parse_settings(variables))
    return removal.model_dump(mode="json")


def judge(evidence: Data, planned: Data, host_name: str, login: Data) -> Data:
    deployment = Deployment(**{name: planned[name] for name in Deployment.model_fields})
    found = Evidence.model_validate(evidence)
    if problems := find_problems(deployment, found):
        return {"problems": problems}
    summary = summary_lines(deployment, found, host_name, login)
    return {"problems": [], "summary": "\n".join(summary)}
