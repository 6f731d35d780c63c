"""Keep the server and its firewall running on the files on disk, restarting only if need be."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from .api import Api
from .drain import Drain
from .firewall import sync_firewall
from .jobs import Job
from .last_pass import files_read_at_start
from .layout import RUN_DIR
from .server import Server, inspect_server, other_route, restart, retire
from .system import run

# The properties of `systemctl show` that take a restart to reach a running process.
SETTINGS = re.compile(
    r"^(?:Environment|UnsetEnv|DropInPaths|User|Group|Supplementary|Protect|Private|Read|Bind"
    r"|Restrict|Limit|WorkingDirectory).*|argv\[\]=[^;]*",
    re.MULTILINE,
)


def changed_since_start(server: Server, managed: list[Path]) -> Path | None:
    mark = restored_mark(server)
    since = mark.stat().st_mtime if mark.exists() else server.started_at
    files = files_read_at_start(server, managed)
    return next((path for path in files if path.exists() and path.stat().st_ctime > since), None)


def restored_mark(server: Server) -> Path:
    """Touched once a rollback has put back the very files that this process started with."""
    return RUN_DIR / f"restored-{server.run_id}"


def run_server(
    job: Job,
    route: str,
    api: Api,
    managed: list[Path],
    before_change: Callable[[], None],
    *,
    is_outdated: bool,
    drain: Drain,
) -> None:
    """Looking at the host, unlike a handler, also finds a restart that a dead run still owes."""
    server, rival = inspect_server(route), inspect_server(other_route(route))
    reason = _reason_to_start(job, server, api, managed, is_outdated)
    if rival.in_use and job.will(f"stop and disable {rival.unit}"):
        before_change()
        with drain(rival):
            retire(rival)
    if not server.enabled and job.will(f"enable {server.unit}"):
        before_change()
        run("systemctl", "enable", server.unit)
    if reason and job.will(f"{'restart' if server.pid else 'start'} Ollama, since {reason}"):
        before_change()
        with drain(server):
            run("systemctl", "daemon-reload")
            restart(route, api)
    # The unit loads the rules as it starts; this catches a change to them since.
    if sync_firewall(job.check_mode):
        job.actions.append("bring the firewall's table up to date")


def _reason_to_start(
    job: Job, server: Server, api: Api, managed: list[Path], is_outdated: bool
) -> str | None:
    if not (server.pid and server.active):
        return "it was not running"
    if is_outdated:
        return "its files changed"
    if path := changed_since_start(server, managed):
        return f"{path} changed after it started"
    # systemd also asks for a reload after a change to any other unit, so see what one brings.
    # Not under Docker, where a reload can take the GPU from the container.
    if server.needs_reload and not (server.in_container or job.check_mode):
        before = SETTINGS.findall(run("systemctl", "show", server.unit))
        run("systemctl", "daemon-reload")
        if SETTINGS.findall(run("systemctl", "show", server.unit)) != before:
            return "systemd had not yet read a change to its unit"
    return None if api.version(timeout=60) else "it did not answer"
