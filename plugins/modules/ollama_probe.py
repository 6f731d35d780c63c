#!/usr/bin/python
"""Gather the evidence that verification judges."""

DOCUMENTATION = r"""
module: ollama_probe
short_description: Load each model, question it, and collect the evidence
description:
  - Returns who holds the port, the server's environment, and for each model its load log, its
    memory and its replies. The P(ollama_deploy.core.ollama_verdict#filter) filter judges them.
  - Loads nothing if a GPU is needed and the server found none, or if a load has hung the GPU's
    driver since boot. In check mode it loads nothing either.
author: The ollama-deploy maintainers
extends_documentation_fragment:
  - ollama_deploy.core.job
  - ollama_deploy.core.job.server
  - ollama_deploy.core.job.models
options:
  needs_gpu:
    description: Whether the plan is for a GPU.
    type: bool
    default: false
  may_restart:
    description: Restart once if the server found no GPU, since it looks only when it starts.
    type: bool
    default: false
  keep_alive:
    description: Seconds that the models stay loaded afterwards. Negative is forever.
    type: float
    default: 300
  plan_digest:
    description: Identifies the plan, in the C(seal) by which a pass is recorded.
    type: str
"""

EXAMPLES = r"""
- name: Probe the server
  ollama_deploy.core.ollama_probe:
    store: "{{ deployment.store }}"
    models: "{{ deployment.models }}"
  register: probed
"""

RETURN = r"""
evidence:
  description: Raw findings, for the P(ollama_deploy.core.ollama_verdict#filter) filter.
  type: dict
  returned: success
"""


from ..module_utils.api import Api
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.last_pass import seal
from ..module_utils.names import Names
from ..module_utils.probe import Prober, hung_gpu_tasks, start_lines
from ..module_utils.server import SERVER_OPTIONS, Server, look, restart
from ..module_utils.store import MODEL_OPTIONS, Store
from ..module_utils.system import Facts


def found_no_gpu(start_log: list[str]) -> bool:
    return any("inference compute" in line and "library=cpu" in line for line in start_log)


def server_evidence(server: Server, api: Api) -> Facts:
    return server.evidence(api.version(timeout=60), server.listeners())


def model_evidence(server: Server, api: Api, params: Facts, report: Report) -> Facts:
    names, models, probes = Names(api), params["models"], []
    # Resident models last, to see that they really stay loaded together.
    for model in sorted(models, key=lambda model: bool(model["resident"])):
        probes.append(Prober(names, server, report).probe(model))
        if "error" in probes[-1]:
            # A load that hung may be listed as running, and a keep-alive would try it again.
            return {"models": probes}
    still = [model for model in models if names.running(model["stored_serve_as"])]
    for model in still:
        api.load(model, -1 if model["preload"] else params["keep_alive"], model["load_seconds"])
    return {
        "models": probes,
        "still_loaded": [model["serve_as"] for model in still],
        "seal": seal(server, names, params["plan_digest"], Store(params["store"]), models),
    }


def probe(params: Facts, check_mode: bool, report: Report) -> Facts:
    server, api, restarted = look(params["route"]), Api(params["url"]), False
    evidence = server_evidence(server, api)
    if check_mode or not (server.pid and evidence["version"]):
        return {"changed": False, "evidence": evidence}

    needs_gpu = params["needs_gpu"]
    start_log = start_lines(server) if needs_gpu else []
    is_hung = needs_gpu and bool(hung_gpu_tasks())
    if needs_gpu and found_no_gpu(start_log) and params["may_restart"] and not is_hung:
        server, restarted = restart(params["route"], api), True
        evidence = server_evidence(server, api)
        start_log = start_lines(server)
    if not (is_hung or (needs_gpu and found_no_gpu(start_log))):
        evidence.update(model_evidence(server, api, params, report))
    evidence.update(start_log=start_log, hung_tasks=hung_gpu_tasks() if needs_gpu else [])
    return {"changed": restarted, "evidence": evidence}


def main() -> None:
    run_as_job(
        {
            **SERVER_OPTIONS,
            **MODEL_OPTIONS,
            "needs_gpu": {"type": "bool", "default": False},
            "may_restart": {"type": "bool", "default": False},
            "keep_alive": {"type": "float", "default": 300},
            "plan_digest": {"type": "str"},
        },
        probe,
    )


if __name__ == "__main__":
    main()
