"""What the Ansible plugins call: plain data in, plain data out.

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
from ollama_deploy.gateway.agreement.offers import Offer, make_offer
from ollama_deploy.gateway.agreement.terms import Term, explaining, limited, limits_of
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.settings import VARIABLES, parse_settings
from ollama_deploy.models.description import Description
from ollama_deploy.platforms import gpu_packages
from ollama_deploy.report.correction import step_lines, step_notes
from ollama_deploy.report.deployment import measured_bytes, outcome_lines, summary_lines
from ollama_deploy.report.plan import plan_lines
from ollama_deploy.report.tuning import tuning_lines, tuning_notes
from ollama_deploy.sizing.plan import Plan
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.plans import Replanner
from ollama_deploy.tuning.tuner import Tuner
from ollama_deploy.verify.correction import require_correctable, step_down
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.live import live_problems
from ollama_deploy.verify.overflow import find_overflows
from ollama_deploy.verify.problems import find_problems, restart_reason

Data = Mapping[str, Any]
Agreed = (
    list[Data] | None
)  # gateway/agreement/terms.py; None until the hosts behind a gateway have agreed
Arguments = ParamSpec("Arguments")
_DONE_BY_FIRST_PLAN = {"ollama_forget_overflow": False, "ollama_forget_tuning": False}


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
    for module in ("ollama_deploy.models.registry", "httpcore"):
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
    planner = _planner(survey, variables, described, agreed)
    deployment = _decide(planner, agreed)
    planned = _with_report(deployment, agreed)
    if not planner.settings.gateway_host:
        return planned
    offer = make_offer(deployment, planner.survey, planner.settings, planner.descriptions)
    return {**planned, "offer": offer.model_dump_json()}  # Ansible need not walk a text.


def agree_on_weights(offers: Data, settled: Data, members: list[Data], waiting: list[str]) -> Data:
    """The verdict for each host behind one gateway. `settled` has the final plans of some."""
    made = {host: Offer.model_validate_json(text) for host, text in offers.items()}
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
    offer, agreed = Offer.model_validate_json(planned["offer"]), verdict["terms"]
    deployment = _deployment(planned)
    if not offer.keeps_to(limits_of(_terms(agreed)), offer.plan):
        described = {"refusal": None, "models": offer.descriptions}
        deployment = _decide(_planner(survey, variables, described, agreed), agreed)
    return {**_with_report(deployment, agreed), "offer": planned["offer"]}


def _terms(agreed: Agreed) -> list[Term]:
    return [Term.model_validate(term) for term in agreed or ()]


def _planner(survey: Data, variables: Data, described: Data, agreed: Agreed) -> Replanner:
    if described["refusal"]:
        raise DeployError(described["refusal"])
    descriptions = [Description.model_validate(model) for model in described["models"]]
    host, settings = Survey.model_validate(survey), parse_settings(variables)
    if agreed:
        models = [model.request() for model in settings.models]
        descriptions = limited(models, descriptions, limits_of(_terms(agreed)))
    return Replanner(host, settings, descriptions)


def _decide(planner: Replanner, agreed: Agreed) -> Deployment:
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


def _with_report(deployment: Deployment, agreed: Agreed) -> Data:
    shared = [term.note for term in _terms(agreed)]
    notes = (*shared, *deployment.notes, *tuning_notes(deployment))
    report = plan_lines(deployment.plan, deployment.platform.hardware, notes)
    return {**deployment.model_dump(mode="json"), "report": "\n".join(report), "agreed": agreed}


@refusing
def plan_uninstall(survey: Data, variables: Data) -> Data:
    settings = parse_settings(variables, needs_models=False)
    return plan_removal(Survey.model_validate(survey), settings).model_dump(mode="json")


@refusing
def plan_again(planned: Data, survey: Data, variables: Data) -> Data:
    """The same choices, for a host that now has the planned release."""
    return _with_report(_decide_again(planned, survey, variables), planned["agreed"])


def _decide_again(planned: Data, survey: Data, variables: Data, **changes: object) -> Deployment:
    """Within a transaction: the plan that the next run would make, if it found this record."""
    now = {**survey, "record": {**planned["record"], **changes}}
    variables = {**variables, **_DONE_BY_FIRST_PLAN}
    agreed = planned["agreed"]
    return _decide(_planner(now, variables, describe(variables, now), agreed), agreed)


@refusing
def correct(planned: Data, survey: Data, variables: Data, evidence: Data, step: int) -> Data:
    """A smaller plan, after a verification that overflowed. `step` counts the earlier ones."""
    deployment = _deployment(planned)
    overflows = list(find_overflows(deployment, Evidence.model_validate(evidence), step))
    require_correctable(deployment, overflows, parse_settings(variables), step)
    smaller = step_down(
        deployment,
        overflows,
        lambda ceiling: _decide_again(planned, survey, variables, ceiling=ceiling),
    )
    return {
        "planned": {**_with_report(smaller, planned["agreed"]), "refusal": None},
        "actions": list(step_lines(overflows, deployment.plan, smaller.plan, step)),
        "notes": list(step_notes(deployment, smaller)),
    }


def start_tuning(planned: Data, survey: Data, variables: Data) -> Callable[[Data, Data], Data]:
    """Returns what gives the next step, from the survey as it now is and the host's report."""
    variables, agreed = {**variables, **_DONE_BY_FIRST_PLAN}, planned["agreed"]
    replanner = _planner(survey, variables, describe(variables, survey), agreed)
    tuner = Tuner(replanner, _deployment(planned))

    @refusing
    def next_step(survey: Data, report: Data) -> Data:
        deployment, trial, is_changed = tuner.step(Survey.model_validate(survey), report)
        planned = {**_with_report(deployment, agreed), "refusal": None}
        return {"planned": planned, "trial": trial, "is_changed": is_changed}

    return next_step


def stages_to_run(planned: Data, chosen: list[str]) -> list[str]:
    """Forced slots stay only if they pass, so no choice of tags leaves that check out."""
    forces_slots = "models" in chosen and any("family" in m["own"] for m in planned["models"])
    return [*chosen, "verify"] if forces_slots and "verify" not in chosen else chosen


def plan_for_host(planned: Data, variables: Data) -> Data:
    return _deployment(planned).for_host(parse_settings(variables))


def judge(planned: Data, evidence: Data) -> Data:
    deployment, found = _deployment(planned), Evidence.model_validate(evidence)
    problems = find_problems(deployment, found)
    return {
        "problems": problems,
        "restart_reason": restart_reason(deployment, found) if problems else None,
        "has_overflowed": bool(problems and any(find_overflows(deployment, found))),
        "unchecked": [model.serve_as for model in found.models if not model.is_wholly_checked],
        "speeds": {model.serve_as: rate for model in found.models if (rate := model.speed_alone)},
        "depths": {model.serve_as: model.depth for model in found.models},
        "measured_bytes": {model.serve_as: measured_bytes(model) for model in found.models},
    }


def conclude(planned: Data, outcome: Data, evidence: Data | None, login: Data) -> Data:
    """What a run that succeeded prints last, and the fact that it sets."""
    deployment = _deployment(planned)
    was_checked = bool(outcome["verified"] or evidence)
    lines = outcome_lines(outcome, was_checked=was_checked)
    if was_checked:
        found = Evidence(**evidence) if evidence else None
        lines += tuning_lines(deployment)
        lines += summary_lines(deployment, found, login, outcome.get("network"))
    models = [
        {
            **model.model_dump(include={"name", "serve_as", "quant", "context", "parallel"}),
            **model.model_dump(include={"device", "offload", "draft_tokens"}),
            **{"predicted_bytes": model.total_bytes, "measured_bytes": None, "capabilities": []},
            "verified_depth": None,
            **outcome["models"].get(model.serve_as, {}),
        }
        for model in deployment.plan.models
    ]
    running = None if outcome["check_mode"] else outcome.get("version")
    fact = {
        "url": deployment.url,
        "openai_url": f"{deployment.url}/v1",
        "version": running or deployment.installation.version,
        "backend": deployment.platform.hardware.backend,
        "verified": outcome["verified"],
        "models": models,
    }
    return {"report": "\n".join(lines), "deployment": fact}


def _deployment(planned: Data) -> Deployment:
    return Deployment(**{name: planned[name] for name in Deployment.model_fields})
