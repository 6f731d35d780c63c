"""Judge the fill of a model's context. Each problem says at what depth it showed."""

from collections.abc import Iterator

from ollama_deploy.deploy.questions import Fill
from ollama_deploy.sizing.hardware import Backend
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import KIB, format_tokens
from ollama_deploy.verify.causes import OTHER_BACKEND, cause_in, fault_lines
from ollama_deploy.verify.evidence import FillEvidence, ModelEvidence, is_usable


def fill_problems(
    planned: PlannedModel, fill: Fill | None, found: ModelEvidence, backend: Backend
) -> Iterator[str]:
    if not (fill and found.fill and found.is_wholly_checked):
        return
    filled = found.fill
    depth = f"{filled.tokens:,} of its {planned.context:,} tokens"
    if filled.error:
        yield _failure(planned, fill, filled, backend)
    elif filled.tokens < fill.least:
        yield _shortfall(depth, filled)
    elif planned.embedding:
        if not is_usable(filled.vector):
            yield f"returned no usable vector for {depth}. {_remedy(planned, backend)}"
    elif (said := _wrong_answer(fill, filled)) is not None:
        yield (
            f"answered wrongly at {depth}: it said {said[:120]!r} where '{fill.question.answer}' "
            f"was expected. {_remedy(planned, backend)}"
        )


def _failure(planned: PlannedModel, fill: Fill, filled: FillEvidence, backend: Backend) -> str:
    log = (*filled.log, str(filled.error))
    cause = cause_in(log, backend) or (
        "If memory ran out, stop other programs. `journalctl -k` shows an OOM kill or a GPU reset."
    )
    # A GPU may still have been at work on the last batch that was logged.
    known = max(filled.tokens, filled.reached - planned.batch) // KIB * KIB
    context = f"to {format_tokens(known)} or less, which it read" if known else "lower"
    return "\n".join(
        [
            f"failed as its context of {planned.context:,} tokens was filled, past "
            f"{filled.reached:,} and before {fill.aim:,}: {filled.error}.",
            *fault_lines(filled.log),
            cause,
            f"To stay clear of the fault, set its `context` {context}.",
        ]
    )


def _shortfall(depth: str, filled: FillEvidence) -> str:
    if not filled.refusal:
        return (
            f"read only {depth}, however long the prompt. Check that its template has the prompt."
        )
    if not filled.tokens:
        return (
            f"has no room for a question: {filled.refusal}. Shorten its system prompt or template, "
            "or raise its `context`."
        )
    return f"took only {depth}, and refused more: {filled.refusal}. Lower its `context` to that."


def _wrong_answer(fill: Fill, filled: FillEvidence) -> str | None:
    """Thinking that was cut short need only be words, if the second reply is right."""
    asked = [(fill.question, filled.reply)]
    if second := filled.second_reply:
        asked = [(fill.question.replace(decisive=False), filled.reply), (fill.question, second)]
    return next(
        (reply.text for question, reply in asked if question.is_failed_by(reply.text)), None
    )


def _remedy(planned: PlannedModel, backend: Backend) -> str:
    changes = ["lower its `context` (an ollama_verify_depth such as 32K shows how far it holds)"]
    if planned.kv_cache_type != "f16" and not planned.embedding:
        changes.append("set ollama_kv_cache_type: f16")
    if other := OTHER_BACKEND.get(backend):
        changes.append(f"set ollama_backend: {other}")
    return f"It passed with a short prompt, so {', or '.join(changes)}."
