#!/usr/bin/python
"""Load models now and keep them loaded."""

DOCUMENTATION = r"""
module: ollama_preload
short_description: Load models and keep them loaded
description:
  - Each model stays loaded until the server restarts or needs its memory for another.
author: The ollama-deploy maintainers
extends_documentation_fragment:
  - ollama_deploy.core.job
  - ollama_deploy.core.job.server
  - ollama_deploy.core.job.models
"""

EXAMPLES = r"""
- name: Preload
  ollama_deploy.core.ollama_preload:
    store: "{{ deployment.store }}"
    models: "{{ deployment.models | selectattr('preload') }}"
"""

RETURN = r""

import time

from ..module_utils.api import Api
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.load_timeout import naming_load_timeout
from ..module_utils.names import Names
from ..module_utils.server import SERVER_OPTIONS
from ..module_utils.store import MODEL_OPTIONS
from ..module_utils.system import Facts


def is_held(running: Facts) -> bool:
    """Ollama shows "forever" as a date three centuries away."""
    return int(running["expires_at"][:4]) > time.gmtime().tm_year + 100


def preload(params: Facts, check_mode: bool, report: Report) -> Facts:
    api = Api(params["url"])
    if check_mode and not api.version():
        return {"changed": True}
    names = Names(api)
    waiting = [
        model
        for model in params["models"]
        if not any(map(is_held, names.running(model["stored_serve_as"])))
    ]
    if not check_mode:
        for model in waiting:
            report(f"loading {model['serve_as']}")
            with naming_load_timeout(model["serve_as"]):
                api.load(model, keep_alive=-1, timeout=model["load_seconds"])
    return {"changed": bool(waiting)}


def main() -> None:
    run_as_job({**SERVER_OPTIONS, **MODEL_OPTIONS}, preload)


if __name__ == "__main__":
    main()
