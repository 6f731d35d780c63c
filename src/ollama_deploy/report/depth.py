"""To what depth each model was proved, for a run's summary."""

from collections.abc import Iterator

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.questions import full_tokens
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.verify.evidence import Evidence, ModelEvidence

HINT = "To prove the whole context, set ollama_verify_depth: full."


def proved_depths(deployment: Deployment, evidence: Evidence | None) -> dict[str, int]:
    """With no evidence, those of the host's last pass."""
    if evidence is None:
        return deployment.last_depths
    return {found.serve_as: found.depth for found in evidence.models if found.depth}


def depth_lines(
    planned: PlannedModel, depth: int | None, found: ModelEvidence | None
) -> Iterator[str]:
    if found and found.fill and found.fill.was_left_to_clients:
        yield "Not filled, since clients kept the server busy. Run again at a quieter time."
    if depth:
        share = 100 * depth // planned.context
        beside = f" ({share}%)" if share else ""
        yield f"proved to a depth of {depth} of its {planned.context} tokens{beside}"
    elif not (found and found.was_left_to_clients):  # which the summary has said already
        why = "" if found else ": its last pass recorded none"
        yield f"proved to no known depth of its {planned.context} tokens{why}"


def depth_hint(deployment: Deployment, depths: dict[str, int]) -> Iterator[str]:
    """Not where it is set already, and only clients kept a context from being filled."""
    asked = {name: fill.least for name, fill in deployment.fills.items()}
    if any(
        max(depths.get(model.serve_as, 0), asked.get(model.serve_as, 0))
        < full_tokens(model.context)
        for model in deployment.plan.models
    ):
        yield HINT
