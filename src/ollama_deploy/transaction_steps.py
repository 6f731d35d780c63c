"""What the controller answers while a host's transaction runs, and says when it has ended."""

from collections.abc import Callable

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.inventory.settings import parse_settings
from ollama_deploy.playbook import (
    Data,
    deployment_in,
    describe,
    plan_with,
    planner_for,
    refusing,
    with_report,
)
from ollama_deploy.report.correction import step_lines, step_notes
from ollama_deploy.report.deployment import measured_bytes, outcome_lines, summary_lines
from ollama_deploy.report.tuning import tuning_lines
from ollama_deploy.survey import Survey
from ollama_deploy.tuning.tuner import Tuner
from ollama_deploy.verify.correction import require_correctable, step_down
from ollama_deploy.verify.evidence import Evidence
from ollama_deploy.verify.overflow import find_overflows
from ollama_deploy.verify.problems import find_problems, restart_reason

_DONE_BY_FIRST_PLAN = {"ollama_forget_overflow": False, "ollama_forget_tuning": False}


@refusing
def plan_again(planned: Data, survey: Data, variables: Data) -> Data:
    """The same choices, for a host that now has the planned release."""
    return with_report(_decide_again(planned, survey, variables), planned["agreed"])


def _decide_again(planned: Data, survey: Data, variables: Data, **changes: object) -> Deployment:
    """Within a transaction: the plan that the next run would make, if it found this record."""
    now = {**survey, "record": {**planned["record"], **changes}}
    variables = {**variables, **_DONE_BY_FIRST_PLAN}
    agreed = planned["agreed"]
    return plan_with(planner_for(now, variables, describe(variables, now), agreed), agreed)


@refusing
def correct(planned: Data, survey: Data, variables: Data, evidence: Data, step: int) -> Data:
    """A smaller plan, after a verification that overflowed. `step` counts the earlier ones."""
    deployment = deployment_in(planned)
    overflows = list(find_overflows(deployment, Evidence.model_validate(evidence), step))
    require_correctable(deployment, overflows, parse_settings(variables), step)
    smaller = step_down(
        deployment,
        overflows,
        lambda ceiling: _decide_again(planned, survey, variables, ceiling=ceiling),
    )
    return {
        "planned": {**with_report(smaller, planned["agreed"]), "refusal": None},
        "actions": list(step_lines(overflows, deployment.plan, smaller.plan, step)),
        "notes": list(step_notes(deployment, smaller)),
    }


def start_tuning(planned: Data, survey: Data, variables: Data) -> Callable[[Data, Data], Data]:
    """Returns what gives the next step, from the survey as it now is and the host's report."""
    variables, agreed = {**variables, **_DONE_BY_FIRST_PLAN}, planned["agreed"]
    replanner = planner_for(survey, variables, describe(variables, survey), agreed)
    tuner = Tuner(replanner, deployment_in(planned))

    @refusing
    def next_step(survey: Data, report: Data) -> Data:
        deployment, trial, is_changed = tuner.step(Survey.model_validate(survey), report)
        planned = {**with_report(deployment, agreed), "refusal": None}
        return {"planned": planned, "trial": trial, "is_changed": is_changed}

    return next_step


def stages_to_run(planned: Data, chosen: list[str]) -> list[str]:
    """Forced slots stay only if they pass, so no choice of tags leaves that check out."""
    forces_slots = "models" in chosen and any("family" in m["own"] for m in planned["models"])
    return [*chosen, "verify"] if forces_slots and "verify" not in chosen else chosen


def plan_for_host(planned: Data, variables: Data) -> Data:
    return deployment_in(planned).for_host(parse_settings(variables))


def judge(planned: Data, evidence: Data) -> Data:
    deployment, found = deployment_in(planned), Evidence.model_validate(evidence)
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
    deployment = deployment_in(planned)
    was_checked = bool(outcome["verified"] or evidence)
    lines = outcome_lines(outcome, was_checked=was_checked)
    if was_checked:
        found = Evidence(**evidence) if evidence else None
        lines += tuning_lines(deployment)
        lines += summary_lines(
            deployment, found, login, outcome.get("network"), outcome.get("gateway")
        )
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
