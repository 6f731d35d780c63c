"""One verification of one plan. The host gathers the evidence, and the core judges it."""

from .api import Api
from .jobs import Job
from .kernel_log import count_oom_kills, oom_kills_since
from .last_pass import LAST_PASS
from .live import end_hung_runners
from .machine import memory
from .probe import fill_contexts, gather_evidence
from .processes import environment
from .relay import Relay
from .server import inspect_server, restart
from .system import Facts


def reach_verdict(job: Job, plan: Facts, relay: Relay, *, may_restart: bool) -> Facts:
    """A context is filled only once all else has passed, since that can take very long."""
    evidence, verdict = _examine(job, plan)
    if verdict["restart_reason"] and may_restart:
        job.will(f"restart Ollama, since {verdict['restart_reason']}")
        end_hung_runners(evidence)
        with relay.drained(inspect_server(plan["route"])):
            restart(plan["route"], Api(plan["url"]))
        evidence, verdict = _examine(job, plan)
        if verdict["problems"]:
            verdict["problems"].append("This run restarted Ollama, which did not help.")
    if plan["fills"] and not verdict["problems"]:
        relay.let_hold_lapse()
        kills = count_oom_kills()
        verdict = _judge(job, fill_contexts(job, plan, evidence), kills)
    return verdict


def _examine(job: Job, plan: Facts) -> tuple[Facts, Facts]:
    kills, evidence = count_oom_kills(), gather_evidence(job, plan)
    # Secrets are compared here, so that not even a hash of a wrong one leaves the host.
    actual = environment(inspect_server(plan["route"]).pid)
    evidence["differing"] = [name for name, _ in plan["variables"].items() - actual.items()]
    return evidence, _judge(job, evidence, kills)


def _judge(job: Job, evidence: Facts, earlier_kills: int) -> Facts:
    evidence = evidence | {"oom_kills": oom_kills_since(earlier_kills)}
    evidence["available_ram_bytes"] = memory()["available_bytes"]
    verdict = job.ask({"kind": "verdict", "evidence": evidence})
    if verdict["problems"]:
        LAST_PASS.unlink(missing_ok=True)
    return verdict
