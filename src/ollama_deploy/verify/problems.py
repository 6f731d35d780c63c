"""Compare the running server with the plan. Each problem names its cause and its remedy."""

import math
import re
from collections.abc import Iterator

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.deploy.ports import port_conflicts
from ollama_deploy.deploy.served import ServedModel
from ollama_deploy.inventory.bind import is_loopback
from ollama_deploy.sizing.hardware import Backend, Hardware
from ollama_deploy.sizing.plan import PlannedModel
from ollama_deploy.verify import live, offload
from ollama_deploy.verify.causes import LOST_GPU, cause_in
from ollama_deploy.verify.drafting import draft_problems
from ollama_deploy.verify.environment import environment_problems
from ollama_deploy.verify.evidence import Evidence, ModelEvidence
from ollama_deploy.verify.firewall import firewall_problems
from ollama_deploy.verify.logs import read_load

RERUN = "Run site.yml to bring it back to the plan."
FAULT = re.compile(r"(?i:error|failed|panic)|ASSERT|SIG[A-Z]{3}|what\(\)")


def find_problems(deployment: Deployment, evidence: Evidence) -> list[str]:
    """Only the first stage that fails is reported, since the later ones follow from it."""
    backend = deployment.platform.hardware.backend
    problems = (
        list(_server_problems(deployment, evidence))
        or list(offload.driver_problems(backend, evidence))
        or _hung_runners(evidence)
        or list(_model_problems(deployment, evidence))
        or list(_residence_problems(deployment, evidence))
    )
    if sum(problem.endswith(RERUN) for problem in problems) > 1:
        return [*(problem.removesuffix(f" {RERUN}") for problem in problems), RERUN]
    return problems


def restart_reason(deployment: Deployment, evidence: Evidence) -> str | None:
    """For a failed verification that a fresh process might pass."""
    hardware = deployment.platform.hardware
    if evidence.hung_tasks or not evidence.pid:
        return None
    if not evidence.version or evidence.api_error:
        return "it did not answer"
    if any(found.state in ("hung", "failing") for found in evidence.loaded):
        return "a loaded model gave no token"
    if any(offload.driver_problems(hardware.backend, evidence)):
        return "it found no GPU and looks for one only as it starts"
    planned = {model.serve_as: model for model in deployment.plan.models}
    for found in (found for found in evidence.models if not found.was_left_to_clients):
        if found.error:
            wrong = cause_in(found.log or (), _backend_of(planned[found.serve_as], hardware))
        else:
            wrong = next(offload.placement_problems(hardware, planned[found.serve_as], found), None)
        was_on_cpu = planned[found.serve_as].name in deployment.were_on_cpu
        if wrong and LOST_GPU in wrong and not (was_on_cpu and found.load_seconds is None):
            return "it had lost its GPU"
        if wrong and not found.error and found.load_seconds is None:  # The cause may have passed.
            return f"{found.serve_as} had been loaded elsewhere than the plan puts it"
    return None


def _backend_of(planned: PlannedModel, hardware: Hardware) -> Backend:
    """A runner that is meant for the CPU logs that it found no GPU, which is no loss."""
    return hardware.backend if planned.device == "gpu" else "cpu"


def _hung_runners(evidence: Evidence) -> list[str]:
    """Nothing is loaded or questioned on such a server."""
    return [] if evidence.models else live.faults(evidence)


def _server_problems(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    bind = deployment.bind
    yield from port_conflicts(bind, evidence.listeners)
    for found in evidence.listeners:
        if found.ours and bind.is_private and not is_loopback(found.address):
            yield f"The server listens on {found.address}:{found.port}, not on loopback. {RERUN}"
    if not (evidence.pid and evidence.version):
        yield f"The Ollama service is not answering at {deployment.url}. {RERUN}"
        return
    yield from (f"{problem} {RERUN}" for problem in firewall_problems(deployment, evidence))
    if evidence.version != deployment.installation.version:
        yield (
            f"The server is Ollama {evidence.version}, but the plan is for "
            f"{deployment.installation.version}. Check ollama_version. {RERUN}"
        )
    for problem in environment_problems(deployment.environment, evidence):
        yield f"{problem} {RERUN}"


def _model_problems(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    probed = {found.serve_as: found for found in evidence.models}
    hardware = deployment.platform.hardware
    for planned, served in zip(deployment.plan.models, deployment.models, strict=True):
        found, backend = probed.get(served.serve_as), _backend_of(planned, hardware)
        if found is None:
            has_failed = any(other.error for other in evidence.models)  # which ends the checks
            problems = [] if has_failed else ["was not checked."]
        elif found.was_left_to_clients:
            problems = []
        elif found.error:
            problems = [_failure(found, backend)]
        else:
            problems = [
                *offload.placement_problems(hardware, planned, found),
                *_setting_problems(planned, found),
                *draft_problems(planned, found),
                *_answer_problems(served, found, backend),
            ]
        yield from (f"{served.serve_as} {problem}" for problem in problems)


def _failure(found: ModelEvidence, backend: Backend) -> str:
    # Our own wait is longer than Ollama's limit, so raising that limit cures either timeout.
    if not found.has_loaded and "timed out" in (found.error or ""):
        return (
            f"did not load in time: {str(found.error).rstrip(' -')}.\nRaise OLLAMA_LOAD_TIMEOUT in "
            "ollama_environment, or in the file that sets it, and check the speed of the store's "
            "disk."
        )
    if re.fullmatch(r"model .* not found.*", found.error or ""):
        return "is not on the server. Run site.yml with the tag `models`, or with no tags."
    errors = [line for line in found.log or () if FAULT.search(line)]
    return "\n".join(
        [
            f"did not load and answer: {found.error}.",
            *errors[:1],  # The first error is the cause, and the last two are its effects.
            *errors[1:][-2:],
            cause_in(found.log or (), backend)
            or "If memory ran out, stop other programs or lower its `context`. If its files are "
            "missing or damaged, run site.yml with -e ollama_full_check=true.",
        ]
    )


def _setting_problems(planned: PlannedModel, found: ModelEvidence) -> Iterator[str]:
    load = read_load(found.log or ())
    for what, actual, wanted in (
        ("a context of {}", found.running and found.running.context_length, planned.context),
        ("{} slots", load.slots, planned.parallel),
        ("a {} cache", None if planned.embedding else load.cache_type, planned.kv_cache_type),
    ):
        if actual not in (None, wanted):
            warnings = [line for line in found.log or () if "level=WARN" in line]
            cause = f"The server said: {warnings[-1]}" if warnings else RERUN
            yield f"loaded with {what.format(actual)}, but the plan has {wanted}. {cause}"


def _answer_problems(served: ServedModel, found: ModelEvidence, backend: str) -> Iterator[str]:
    remedy = "Run site.yml with -e ollama_full_check=true to check its files."
    if other := {"rocm": "vulkan", "vulkan": "rocm"}.get(backend):
        remedy = (
            f"That is a known kind of {backend} fault: set ollama_backend: {other}. "
            "If it fails there too, run with -e ollama_full_check=true to check its files."
        )
    if served.embedding and not (any(found.vector) and all(map(math.isfinite, found.vector))):
        yield f"returned no usable vector. {remedy}"
    asked = (*served.questions, *served.slot_questions)
    for question, reply in zip(asked, (*found.replies, *found.slot_replies), strict=True):
        others = (other for other in served.slot_questions if other is not question)
        if mixed := [other.answer for other in others if other.is_answered_in(reply.text)]:
            yield (
                f"mixed up simultaneous requests: the one that hid '{question.answer}' was "
                f"answered with another's '{mixed[0]}'. Set ollama_parallel: 1."
            )
        elif question.is_failed_by(reply.text):
            yield (
                f"failed the {question.label} test: it said {reply.text[:120]!r} where "
                f"'{question.answer}' was expected. {remedy}"
            )


def evicted_residents(deployment: Deployment, evidence: Evidence) -> list[str]:
    has_others = not all(found.names for found in evidence.loaded)
    if has_others or not evidence.models or any(found.had_clients for found in evidence.models):
        return []  # A client's model may have taken the room, or nothing was loaded.
    residents = (model.serve_as for model in deployment.models if model.resident)
    return [name for name in residents if name not in evidence.still_loaded]


def _residence_problems(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    for name in evicted_residents(deployment, evidence):
        yield (
            f"{name} is resident, but Ollama unloaded it to make room for another. "
            "Lower a resident model's `context`, or make fewer of them resident."
        )
