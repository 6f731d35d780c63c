"""What a run prints: the plan, what it did, and the summary once verification has passed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.questions import SIMULTANEOUS, TOOL, Fill, Question
from ollama_deploy.deploy.served import ServedModel
from ollama_deploy.report.clients import connection_lines
from ollama_deploy.report.depth import depth_hint, depth_lines, proved_depths
from ollama_deploy.report.phrases import (
    feature_lines,
    placement_summary,
    rate_range,
    setting_summary,
)
from ollama_deploy.report.plain import wrapped
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.units import format_bytes
from ollama_deploy.verify.evidence import NANOSECONDS, Evidence, FillEvidence, ModelEvidence, Reply
from ollama_deploy.verify.logs import Load, read_load
from ollama_deploy.verify.speed import speed_warning

LONG_LOAD_SECONDS = 5


def action_lines(actions: list[str], is_preview: bool) -> list[str]:
    heading = "A real run would:" if is_preview else "What this run did:"
    return [heading, *(f"  {action}" for action in dict.fromkeys(actions))] if actions else []


def outcome_lines(outcome: Mapping[str, Any], *, was_checked: bool) -> list[str]:
    is_preview = outcome["check_mode"]
    lines = action_lines(outcome["actions"], is_preview)
    if not was_checked:
        why = "check mode loads no model" if is_preview else "the run's tags left that out"
        lines.append(f"Nothing was verified, since {why}.")
    return lines + wrapped((), outcome["notes"])


def summary_lines(
    deployment: Deployment,
    evidence: Evidence | None,
    login: Mapping[str, Any],
    network: Mapping[str, Any] | None = None,
    gateway_host: str | None = None,
) -> list[str]:
    """With no evidence, the host's last pass still stands."""
    hardware, version = deployment.platform.hardware, deployment.installation.version
    place = "the CPU" if hardware.backend == "cpu" else f"the GPU ({hardware.backend})"
    is_whole = not evidence or all(found.is_wholly_checked for found in evidence.models)
    verdict = "Verified" if is_whole else "Verified only in part"
    lines = [f"{verdict}: Ollama {version} on {place}, listening on {deployment.bind}"]
    lines += wrapped(filter(None, (placement_summary(m, hardware) for m in deployment.plan.models)))
    if evidence is None:
        lines.append(
            "The server is healthy, and unchanged since its last pass, so no model was loaded."
        )
    probed = {found.serve_as: found for found in evidence.models} if evidence else {}
    depths = proved_depths(deployment, evidence)
    for planned, served in zip(deployment.plan.models, deployment.models, strict=True):
        lines.append(f"{served.serve_as}: {planned.quant}, {setting_summary(planned)}")
        lines += [f"  {line}" for line in feature_lines(planned)]
        found = probed.get(served.serve_as)
        lines += [f"  {line}" for line in _measurements(planned, served, found)] if found else []
        if found and found.fill and found.is_wholly_checked:
            lines.append(f"  {_filled(served, deployment.fills[served.serve_as], found.fill)}")
        lines += [f"  {line}" for line in depth_lines(planned, depths.get(served.serve_as), found)]
        last = deployment.last_speeds.get(served.serve_as)
        if found and (warning := speed_warning(planned, found.speed_alone or 0, last)):
            lines += wrapped([f"WARNING: {warning}"])
    lines += [*depth_hint(deployment, depths), *wrapped(_preload_hint(deployment, probed))]
    if gateway_host:
        return [*lines, f"Clients reach it through the gateway on {gateway_host}."]
    return [*lines, *connection_lines(deployment, login, network or {})]


def _preload_hint(deployment: Deployment, probed: Mapping[str, ModelEvidence]) -> Iterator[str]:
    """Not beside a preloaded model, whose owner knows the option and may have no room for more."""
    seconds = max((found.load_seconds or 0 for found in probed.values()), default=0)
    if seconds >= LONG_LOAD_SECONDS and not any(model.preload for model in deployment.models):
        idle = " or an idle spell" * (deployment.environment.keep_alive_seconds >= 0)
        yield (
            f"After a reboot{idle}, the first request waits for a load, which took "
            f"{seconds:.0f} s. To keep a model loaded, give it `preload: true`."
        )


def measured_bytes(found: ModelEvidence) -> int | None:
    return read_load(found.log or ()).size_bytes() or (
        found.running.size if found.running else None
    )


def _measurements(
    planned: PlannedModel, served: ServedModel, found: ModelEvidence
) -> Iterator[str]:
    if found.was_left_to_clients:
        yield "Not checked, since clients kept the server busy. Run again at a quieter time."
        return
    load = read_load(found.log or ())
    yield _memory(planned, load, found)
    if planned.offload != "none" and load.weights:
        in_ram_bytes = max(load.weights_bytes(on_gpu=False) - planned.host_weights_bytes, 0)
        most = format_bytes(planned.offloaded_bytes)
        yield f"{planned.offload} in RAM: {format_bytes(in_ram_bytes)}, of at most {most}"
    if load.drafts and planned.draft_tokens:
        yield f"its runner drafts {planned.draft_tokens} tokens at a time"
    loading = (
        "was loaded already"
        if found.load_seconds is None
        else f"loaded in {found.load_seconds:.1f} s"
    )
    yield ", ".join([loading, *_speeds(planned, found)])
    if served.embedding:
        yield f"returned a vector of {len(found.vector)} numbers"
    for question, reply in zip(served.questions, found.replies, strict=True):
        yield f"{question.label}: {_answer(question, reply)}"
    if found.slot_replies:
        pairs = zip(served.slot_questions, found.slot_replies, strict=True)
        right = sum(question.is_answered_in(reply.text) for question, reply in pairs)
        sign = "and none mixed up" if right else "so this small model cannot show a mix-up"
        yield f"{SIMULTANEOUS}: {right} of {len(found.slot_replies)} answered, {sign}"
    if found.tool_reply is not None:
        yield f"tool call: {_tool_result(found.tool_reply)}"
    if load.slots is None:
        yield "The server's log does not show the slots or the cache type: they are unconfirmed."


def _answer(question: Question, reply: Reply) -> str:
    missed = "" if question.is_answered_in(reply.text) else " (missed, as a small model may)"
    return f"{reply.text[:70]!r}{missed}"


def _filled(served: ServedModel, fill: Fill, found: FillEvidence) -> str:
    label = f"{fill.question.label}, in {found.seconds:.0f} s"
    if served.embedding:
        return f"{label}: a vector of {len(found.vector)} numbers"
    if second := found.second_reply:
        label += f", and asked again at {second.prompt_eval_count} tokens for room to think"
    return f"{label}: {_answer(fill.question, second or found.reply)}"


def _tool_result(message: Mapping[str, Any]) -> str:
    for call in message.get("tool_calls") or ():
        if call["function"]["name"] == TOOL:
            return f"it called {TOOL}({json.dumps(call['function'].get('arguments'))})"
    said = (
        f"Ollama said {message['error']!r}"
        if "error" in message
        else f"it said {message.get('content', '')[:70]!r}"
    )
    return f"it claims tools, but did not call the one offered: {said}"


def _memory(planned: PlannedModel, load: Load, found: ModelEvidence) -> str:
    predicted = f"memory: predicted {format_bytes(planned.total_bytes)}"
    if found.running and not load.buffers:
        return f"{predicted}, Ollama reports {format_bytes(found.running.size)}"
    cache = planned.kv_cache_bytes + planned.recurrent_state_bytes
    return (
        f"{predicted}, measured {format_bytes(load.size_bytes())}; of that, cache: predicted "
        f"{format_bytes(cache)}, measured {format_bytes(load.size_bytes('KV', 'RS'))}"
    )


def _speeds(planned: PlannedModel, found: ModelEvidence) -> Iterator[str]:
    """Each from the reply with the most tokens of that kind, since short ones mislead."""
    prompts = [(reply.prompt_eval_count, reply.prompt_eval_duration) for reply in found.replies]
    answers = [(reply.eval_count, reply.eval_duration) for reply in found.replies]
    predicted = ""
    if planned.tokens_per_second is not None:
        mark = "" if planned.speed_calibrated else ", uncalibrated"
        predicted = f" (predicted {rate_range(planned.tokens_per_second)}{mark})"
    for label, timings, beside in (("prompt", prompts, ""), ("generation", answers, predicted)):
        tokens, duration = max(timings, default=(0, 0))
        if duration:
            rate = tokens * NANOSECONDS / duration
            yield f"{label} {rate:.1f} tokens/s over {tokens} tokens{beside}"
