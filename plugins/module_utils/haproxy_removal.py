"""Take a gateway or a relay off a host, once its requests have ended."""

from __future__ import annotations

from .belongings import Belongings
from .haproxy import ProxyService, installed_proxies
from .haproxy_package import disown_haproxy
from .haproxy_unit import unit_text
from .jobs import Job
from .system import attempt, run, write_file


def remove(job: Job, role: str, drain_seconds: float) -> None:
    proxy, first = ProxyService(role), len(job.actions)
    if not proxy.is_installed:
        return
    if installed_proxies() == [role]:
        disown_haproxy(job)
    if proxy.has_our_unit and job.will(f"stop and disable {proxy.unit}"):
        _stop(job, proxy, drain_seconds)
    paths = [proxy.config_dir / name for name in proxy.own_files()]
    paths += [*proxy.run_dir.glob("*"), *[proxy.unit_file] * proxy.has_our_unit]
    # The receipt is last, so that a second try can still tell what is ours.
    ours = Belongings([*paths, proxy.receipt.path], [proxy.config_dir, proxy.run_dir])
    ours.announce(job)
    job.diffs.append({"prepared": "\n".join(job.actions[first:])})
    if not job.check_mode:
        ours.remove()
        run("systemctl", "daemon-reload")
        attempt("systemctl", "reset-failed", proxy.unit)


def _stop(job: Job, proxy: ProxyService, seconds: float) -> None:
    write_file(proxy.unit_file, unit_text(proxy, stop_seconds=seconds))
    run("systemctl", "disable", proxy.unit)  # which also has systemd read it
    waiting = "waiting for the requests in progress to end"
    job.attempt(waiting, "systemctl", "stop", proxy.unit)
    if run("systemctl", "show", "--value", "--property=Result", proxy.unit).strip() == "timeout":
        job.notes.append(
            f"The {proxy.role} was stopped with requests in progress, which had outlasted "
            "ollama_drain_seconds."
        )
