#!/usr/bin/python
"""Keep the server running on its current files, restarting it only when it is not."""

DOCUMENTATION = r"""
module: ollama_service
short_description: Start Ollama, or restart it if its files are newer than it is
description:
  - Enables and starts the server, stops the other route's, and waits until the server's own process
    answers on the port. On failure it returns the end of the server's log.
  - Keeps the firewall table equal to its rules file.
  - It looks at the host and not at this run's changes, as a handler would. So a restart that an
    interrupted run still owes is not lost.
author: The ollama-deploy maintainers
extends_documentation_fragment: [ollama_deploy.core.job, ollama_deploy.core.job.server]
options:
  outdated:
    description: Restart in any case. Check mode needs this, since it has changed no file.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Run Ollama
  ollama_deploy.core.ollama_service:
"""

RETURN = r"""
reason:
  description: Why the server was started or restarted.
  type: str
  returned: when it was
"""


from ..module_utils.api import Api
from ..module_utils.firewall import sync_firewall
from ..module_utils.jobs import Report, run_as_job
from ..module_utils.server import SERVER_OPTIONS, look, other_route, restart, retire
from ..module_utils.staleness import reason_to_restart
from ..module_utils.system import Facts, run


def serve(params: Facts, check_mode: bool, report: Report) -> Facts:
    route, api = params["route"], Api(params["url"])
    server, rival = look(route), look(other_route(route))
    reason = reason_to_restart(server, api, params["outdated"])
    has_rival = rival.in_use
    if not check_mode:
        if has_rival:
            retire(rival)
        if not server.enabled:
            run("systemctl", "enable", "--no-reload", server.unit)
        if reason or not server.enabled:
            run("systemctl", "daemon-reload")
        if reason:
            report(f"starting Ollama: {reason}")
            restart(route, api)
    # The unit loads the rules as it starts; this catches a change to them, or a flush, since.
    refenced = sync_firewall(check_mode)
    changed = bool(reason) or has_rival or refenced or not server.enabled
    return {"changed": changed, "reason": reason}


def main() -> None:
    run_as_job({**SERVER_OPTIONS, "outdated": {"type": "bool", "default": False}}, serve)


if __name__ == "__main__":
    main()
