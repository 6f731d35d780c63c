"""What the Ansible plugins call to plan a host: plain data in, plain data out.

A refusal is returned and not raised, since Ansible buries an exception's message in its own.
"""

import functools
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, ParamSpec

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.files import FILES, template
from ollama_deploy.deploy.installation import require_supported
from ollama_deploy.deploy.planning import DoesNotFitError
from ollama_deploy.deploy.removal import plan_removal
from ollama_deploy.deploy.sources import UnseenVolumeError, describe_all, names_to_show
from ollama_deploy.deploy.storage import named_store
from ollama_deploy.errors import DeployError
from ollama_deploy.frozen import Frozen
from ollama_deploy.gateway.agreement import agree
from ollama_deploy.gateway.agreement.offers import HostOffer, make_offer
from ollama_deploy.gateway.agreement.terms import Term, explaining, limited, limits_of
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.settings import VARIABLES, parse_settings
from ollama_deploy.models.description import Description
from ollama_deploy.platforms import gpu_packages
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.report.tuning import tuning_notes
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.plans import Replanner
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.live import live_problems

Data = Mapping[str, Any]
Agreed = list[Data] | None  # each a `Term`; None until the hosts behind a gateway have agreed
Arguments = ParamSpec("Arguments")


def refusing(step: Callable[Arguments, Data]) -> Callable[Arguments, Data]:
    @functools.wraps(step)
    def attempt(*arguments: Arguments.args, **named: Arguments.kwargs) -> Data:
        try:
            return {"refusal": None, **step(*arguments, **named)}
        except DoesNotFitError as error:
            return {"refusal": "\n".join(plan_lines(error.plan, error.hardware, error.notes))}
        except UnseenVolumeError as error:
            return {"refusal": str(error), "needs_volume": True}
        except DeployError as error:
            return {"refusal": str(error)}

    return attempt


def load_everything() -> None:
    """Do now the imports, validators and templates that the command line puts off."""
    for module in ("ollama_deploy.models.registry", "ollama_deploy.transaction_steps", "httpcore"):
        import_module(module)
    gpu_packages()
    kinds: list[type[Frozen]] = [Frozen]
    for kind in kinds:
        kinds += kind.__subclasses__()
        kind.model_rebuild()
    for file in FILES:
        template(file.path)


def is_our_variable(name: str) -> bool:
    return name in VARIABLES


@refusing
def check_settings(variables: Data, needs_models: bool) -> Data:
    settings = parse_settings(variables, needs_models=needs_models)
    return {
        **settings.model_dump(mode="json"),
        "store": named_store(settings),
        "names_to_show": names_to_show(settings),
        "our_names": sorted(variables.keys() & VARIABLES - {"ollama_models"}),
        # As they were read, since a second reading would take a Go template for Jinja.
        "given_models": {"ollama_models": variables.get("ollama_models")},
        "other_names": dict.fromkeys(variables.keys() - VARIABLES),
    }


@refusing
def describe(variables: Data, survey: Data, show: Callable[[str], None] = lambda _: None) -> Data:
    settings, host = parse_settings(variables), Survey.model_validate(survey)
    require_supported(host.system)
    descriptions = describe_all(host, settings, show)
    return {"models": [description.model_dump(mode="json") for description in descriptions]}


@refusing
def plan_deployment(survey: Data, variables: Data, described: Data, agreed: Agreed = None) -> Data:
    planner = planner_for(survey, variables, described, agreed)
    deployment = plan_with(planner, agreed)
    planned = with_report(deployment, agreed)
    if not planner.settings.gateway_host:
        return planned
    offer = make_offer(deployment, planner.survey, planner.settings, planner.descriptions)
    return {**planned, "offer": offer.model_dump_json()}  # Ansible need not walk a text.


def agree_on_weights(offers: Data, settled: Data, members: list[Data], waiting: list[str]) -> Data:
    """The verdict for each host behind one gateway. `settled` has the final plans of some."""
    made = {host: HostOffer.model_validate_json(text) for host, text in offers.items()}
    final = {host: made.pop(host).replace(plan=Plan(**plan)) for host, plan in settled.items()}
    verdicts = agree(made, map(Member.model_validate, members), final, waiting)
    return {host: verdict.model_dump(mode="json") for host, verdict in verdicts.items()}


@refusing
def plan_as_agreed(planned: Data, survey: Data, variables: Data, verdict: Data | None) -> Data:
    if verdict is None:
        raise DeployError(
            "This host was planned after the others behind its gateway had agreed on their "
            "weights. Give the play `strategy: linear`, which is Ansible's default."
        )
    if verdict["refusal"]:
        raise DeployError(verdict["refusal"])
    offer, agreed = HostOffer.model_validate_json(planned["offer"]), verdict["terms"]
    deployment = deployment_in(planned)
    if not offer.keeps_to(limits_of(_terms(agreed)), offer.plan):
        described = {"refusal": None, "models": offer.descriptions}
        deployment = plan_with(planner_for(survey, variables, described, agreed), agreed)
        # Only with a record for this inventory is it also the plan that `status` makes alone.
        deployment = deployment.replace(
            is_in_place=deployment.is_in_place and deployment.is_deployed
        )
    return {**with_report(deployment, agreed), "offer": planned["offer"]}


def _terms(agreed: Agreed) -> list[Term]:
    return [Term.model_validate(term) for term in agreed or ()]


def planner_for(survey: Data, variables: Data, described: Data, agreed: Agreed) -> Replanner:
    if described["refusal"]:
        raise DeployError(described["refusal"])
    descriptions = [Description.model_validate(model) for model in described["models"]]
    host, settings = Survey.model_validate(survey), parse_settings(variables)
    if agreed:
        models = [model.request() for model in settings.models]
        descriptions = limited(models, descriptions, limits_of(_terms(agreed)))
    return Replanner(host, settings, descriptions)


def plan_with(planner: Replanner, agreed: Agreed) -> Deployment:
    host = planner.survey
    with explaining(_terms(agreed)):
        deployment = planner.deployment()
    if problems := live_problems(
        deployment, Evidence(**host.server.live) if host.server.live else None
    ):
        shown = tuple(f"Right now: {problem}" for problem in problems if host.record)
        deployment = deployment.replace(
            problems=tuple(problems), is_in_place=False, notes=deployment.notes + shown
        )
    return deployment


def with_report(deployment: Deployment, agreed: Agreed) -> Data:
    shared = [term.note for term in _terms(agreed)]
    notes = (*shared, *deployment.notes, *tuning_notes(deployment))
    report = plan_lines(deployment.plan, deployment.platform.hardware, notes)
    return {**deployment.model_dump(mode="json"), "report": "\n".join(report), "agreed": agreed}


@refusing
def plan_uninstall(survey: Data, variables: Data) -> Data:
    settings = parse_settings(variables, needs_models=False)
    return plan_removal(Survey.model_validate(survey), settings).model_dump(mode="json")


def deployment_in(planned: Data) -> Deployment:
    return Deployment(**{name: planned[name] for name in Deployment.model_fields})
