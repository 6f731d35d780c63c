"""Whether a runner predicts several tokens at a time, as its plan has it."""

from collections.abc import Iterator

from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.verify.evidence import RunnerEvidence
from ollama_deploy.verify.logs import read_load


def draft_problems(planned: PlannedModel, found: RunnerEvidence) -> Iterator[str]:
    """At most one, to follow the model's name. A runner that cannot draft goes on without."""
    load, wanted = read_load(found.log or ()), planned.draft_tokens
    asked = load.asked_draft_tokens
    if asked is None:  # The log no longer has the load, or this engine never drafts.
        return
    if not found.was_loaded_as(planned.serve_as):  # Its next request loads it anew.
        return
    if asked != wanted and (wanted or "draft_num_predict" in planned.parameters):
        yield (
            f"was started {_drafting(asked)}, but the plan has it {_drafting(wanted)}. A client "
            "may have set draft_num_predict: run site.yml. If it stays so, change its `draft`."
        )
    elif wanted and not load.drafts:
        said = f"logged '{load.draft_failure}'" if load.draft_failure else "logged no draft context"
        yield (
            f"does not draft: its runner was asked to, and {said}. Set its `draft` to off, or pin "
            "another ollama_version."
        )


def _drafting(tokens: int) -> str:
    return f"with a draft of {tokens} tokens" if tokens else "without a draft"
