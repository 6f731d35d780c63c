"""Install or change a gateway or a relay, and leave it serving either the new files or the old."""

from __future__ import annotations

import time

from . import processes
from .config_files import describe_change
from .haproxy import BINARY, ProxyService
from .haproxy_files import ProxyFiles, alerts
from .haproxy_inspection import port_holders
from .haproxy_package import ensure_haproxy
from .haproxy_unit import unit_text
from .haproxy_workers import Workers
from .jobs import Job
from .system import Facts, HostError, attempt, read_text, run, write_file


def set_up(
    job: Job,
    role: str,
    files: dict[str, str],
    port: int,
    wait_seconds: int,
    generation: str | None = None,
) -> Facts:
    proxy = ProxyService(role)
    if generation not in (None, proxy.generation()):
        return {"stale": True}
    change, workers = ProxyFiles(proxy, files, port), Workers(proxy.run_dir)
    _require_room(proxy, change)
    ensure_haproxy(job, wait_seconds)
    if change.changed and BINARY.exists():  # which it may not in check mode
        change.require_accepted()
    was_installed, serving = proxy.has_our_unit, workers.serving()
    reason = serving and _reason_to_reload(change, workers, serving)
    try:
        change.write(job)
        _write_unit(job, proxy, is_running=bool(serving))
        if not serving and job.will(f"start the {role}"):
            _start(proxy, workers)
        elif reason and job.will(f"reload the {role}, since {reason}"):
            _reload(proxy, workers)
    except (HostError, OSError):
        if not job.check_mode:
            _go_back(proxy, change, was_installed=was_installed or bool(serving))
        raise
    if not job.check_mode:
        change.keep()
    outdated = list(workers.outdated(change.maps))
    if outdated and job.will("give the running workers the new keys"):
        for copy in outdated:
            workers.replace_map(*copy)
    return {}


def _require_room(proxy: ProxyService, change: ProxyFiles) -> None:
    proxy.stored.read()  # which refuses a newer format
    if obstacle := proxy.obstacle(change.before):
        raise HostError(obstacle)
    for holder in port_holders(proxy, change.port):
        names = (holder.get(key) for key in ("container", "unit", "program"))
        raise HostError(
            f"Port {change.port} is taken by {next(filter(None, names), 'another program')}, and "
            f"the {proxy.role} needs it. Stop that, or set ollama_{proxy.role}_port to a free port."
        )


def _reason_to_reload(change: ProxyFiles, workers: Workers, serving: int) -> str | None:
    """Looking at the worker's age also finds a reload that an interrupted run still owes."""
    names = change.read_at_start() - (workers.maps(serving).keys() & change.maps.keys())
    if names.intersection(change.changed):
        return "its files changed"
    started_at = processes.started_at(serving)
    paths = (change.folder / name for name in sorted(names))
    newer = (path for path in paths if path.stat().st_ctime > started_at)
    return next((f"{path} changed after it started" for path in newer), None)


def _write_unit(job: Job, proxy: ProxyService, *, is_running: bool) -> None:
    path, before, text = proxy.unit_file, read_text(proxy.unit_file), unit_text(proxy)
    if before != text:
        job.diffs.append(describe_change(path, before, text))
        if job.will(f"write {path}"):
            write_file(path, text)
        if is_running:
            job.notes.append(
                f"{path} changed, which takes effect at its next start. The {proxy.role} was not "
                "restarted, since that would cut its clients."
            )
    shown = run(
        "systemctl", "show", "--property=UnitFileState,NeedDaemonReload", proxy.unit
    ).split()
    if "UnitFileState=enabled" not in shown and job.will(f"enable {proxy.unit}"):
        run("systemctl", "enable", proxy.unit)  # which also has systemd read it
    elif not job.check_mode and (before != text or "NeedDaemonReload=yes" in shown):
        run("systemctl", "daemon-reload")


def _start(proxy: ProxyService, workers: Workers) -> None:
    began = time.time()
    # A restart, since a master that has no worker may still be running.
    if attempt("systemctl", "restart", proxy.unit).returncode or not workers.serving():
        raise _failure(proxy, "did not start", began)


def _reload(proxy: ProxyService, workers: Workers) -> None:
    began = time.time()
    if not workers.reload(lambda: run("systemctl", "reload", proxy.unit)):
        raise _failure(proxy, "did not take its new files", began)


def _failure(proxy: ProxyService, what: str, since: float) -> HostError:
    attempt("journalctl", "--sync")
    log = attempt("journalctl", "--quiet", "--output=cat", f"--since=@{since:f}", "-u", proxy.unit)
    return HostError(
        f"The {proxy.role} {what}, so its files are as they were before. HAProxy said:\n"
        f"{alerts(log.stdout)}\nRemove that cause, and run again. `journalctl -u {proxy.name}` has "
        "the whole log."
    )


def _go_back(proxy: ProxyService, change: ProxyFiles, *, was_installed: bool) -> None:
    if not was_installed:
        attempt("systemctl", "disable", "--now", proxy.unit)
        proxy.unit_file.unlink(missing_ok=True)
        attempt("systemctl", "daemon-reload")
        attempt("systemctl", "reset-failed", proxy.unit)
    change.put_back()
    # A new worker that cannot bind a port tells the old one to let go, and that may end it.
    if was_installed and not Workers(proxy.run_dir).serving():
        attempt("systemctl", "reload-or-restart", proxy.unit)
