"""Judge the look that every survey takes at the running server."""

from collections.abc import Iterator

from ollama_deploy.deploy.deployment import Deployment
from ollama_deploy.inventory.bind import is_loopback
from ollama_deploy.verify import offload
from ollama_deploy.verify.causes import LOST_GPU
from ollama_deploy.verify.drafting import draft_problems
from ollama_deploy.verify.evidence import Evidence, RunnerEvidence
from ollama_deploy.verify.firewall import firewall_faults

RESTART = "Restart Ollama, as site.yml does."


def faults(evidence: Evidence | None) -> list[str]:
    """What is wrong whatever the plan is. With no evidence, nothing was listening."""
    if evidence is None or not (evidence.pid and evidence.version):
        return ["The Ollama service is not answering. Run site.yml to start it again."]
    if evidence.api_error:
        return [
            f"Ollama cannot list its models: {evidence.api_error}. Check that its store is mounted "
            "and that the service's user can read it, and run site.yml."
        ]
    found = [
        f"Ollama cannot read {_short(name)}. Run site.yml to repair it."
        for name in evidence.unreadable
    ]
    open_to = (one for one in evidence.listeners if one.ours and not is_loopback(one.address))
    if listener := next(open_to, None):  # We never deploy such a server without its firewall.
        found += [f"{fault} Run site.yml." for fault in firewall_faults(evidence, listener.port)]
    for model in evidence.loaded:
        if model.state == "hung" and not model.names:
            found.append(
                f"The runner of a model outside the plan (pid {model.pid}) is hung. {RESTART}"
            )
        elif model.state == "hung":
            stage = "is loaded" if model.running else "is being loaded"
            found.append(f"{_short(model.names[0])} {stage}, but its runner is hung. {RESTART}")
        elif model.state == "failing":
            found.append(f"{_short(model.names[0])} gives no token: {model.error}. {RESTART}")
    return found


def live_problems(deployment: Deployment, evidence: Evidence | None) -> list[str]:
    """What is wrong now. A host that merely differs from the inventory has no problem."""
    if (found := faults(evidence)) or evidence is None:
        return found
    return [*_misplaced(deployment, evidence), *_not_preloaded(deployment, evidence)]


def _misplaced(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    """Of a load with other settings than the plan's, only a lost GPU counts."""
    hardware = deployment.platform.hardware
    for planned, served in zip(deployment.plan.models, deployment.models, strict=True):
        if planned.device == "gpu" and planned.name in deployment.were_on_cpu:
            continue  # It is where the last run put it.
        for found in (found for found in evidence.loaded if served.stored_serve_as in found.names):
            if found.running is None:
                continue
            is_planned = deployment.is_deployed and found.running.context_length == planned.context
            placement = offload.placement_problems(hardware, planned, found)
            for problem in (*placement, *draft_problems(planned, found)):
                if is_planned or LOST_GPU in problem:
                    yield f"{planned.serve_as} {problem}"
        if log := evidence.last_loads.get(served.stored_serve_as):
            for problem in offload.placement_problems(hardware, planned, RunnerEvidence(log=log)):
                if LOST_GPU in problem:
                    yield f"At its last load, {planned.serve_as} {problem}"


def _not_preloaded(deployment: Deployment, evidence: Evidence) -> Iterator[str]:
    """Beside a client's model, the preloader may be waiting for room."""
    missing = set(evidence.due_to_load).difference(*(found.names for found in evidence.loaded))
    for model in deployment.models:
        if model.preload and model.stored_serve_as in missing:
            yield (
                f"{model.serve_as} is to be preloaded, but is not loaded. `journalctl -u "
                "ollama-preload` says why. Run site.yml."
            )


def _short(name: str) -> str:
    return name.removeprefix("registry.ollama.ai/").removeprefix("library/")
