"""How deep verification must go into each model's context, and how deep the last pass went."""

from ollama_deploy.deploy.questions import Fill, fill_for
from ollama_deploy.inventory.values import VerifyDepth
from ollama_deploy.platforms import Planned
from ollama_deploy.survey import Survey


def plan_fills(planned: Planned, depth: VerifyDepth) -> dict[str, Fill]:
    parameters = {tag: variant.weights.parameters for tag, variant in planned.variants.items()}
    return {
        model.serve_as: fill_for(depth, model.context, parameters[model.tag])
        for model in planned.plan.models
        if depth != "quick"
    }


def last_depths(survey: Survey) -> dict[str, int]:
    """A pass of an earlier release of ollama-deploy has none."""
    passed = survey.server.last_pass.get("models", {})
    return {name: depth for name in passed if (depth := passed[name].get("verified_depth"))}
