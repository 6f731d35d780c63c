"""Take a gateway or a relay off a host, once its requests have ended."""

from __future__ import annotations

import math
import time

from .belongings import Belongings
from .haproxy import ProxyService, installed_proxies
from .haproxy_package import disown_haproxy
from .haproxy_workers import Workers
from .jobs import Job
from .relay import step_out_for_good
from .system import attempt, run

FLUSH_SECONDS = 0.2  # for the last bytes of a reply that has just ended


def remove_proxy(job: Job, role: str, drain_seconds: float) -> None:
    proxy = ProxyService(role)
    if not proxy.is_installed:
        return
    if role == "relay":
        step_out_for_good(job, drain_seconds)
    if installed_proxies() == [role]:
        disown_haproxy(job)
    if proxy.has_our_unit and job.will(f"stop and disable {proxy.unit}"):
        _stop(job, proxy, drain_seconds)
    paths = [proxy.config_dir / name for name in proxy.own_files()]
    paths += [*proxy.run_dir.glob("*"), *[proxy.unit_file] * proxy.has_our_unit]
    # The receipt is last, so that a second try can still tell what is ours.
    ours = Belongings([*paths, proxy.receipt.path], [proxy.config_dir, proxy.run_dir])
    ours.announce(job)
    if not job.check_mode:
        ours.remove()
        run("systemctl", "daemon-reload")
        attempt("systemctl", "reset-failed", proxy.unit)


def _stop(job: Job, proxy: ProxyService, seconds: float) -> None:
    """Negative seconds are no limit. `systemctl stop` has its own, and waits for idle clients."""
    workers = Workers(proxy.run_dir)
    deadline = time.monotonic() + (seconds if seconds >= 0 else math.inf)
    attempt("systemctl", "kill", "--signal=SIGUSR1", proxy.unit)  # which closes the port
    while (is_busy := workers.are_busy()) and time.monotonic() < deadline:
        job.advance("waiting for the requests in progress to end", 0)
        time.sleep(0.1)
    if is_busy:
        job.notes.append(
            f"The {proxy.role} was stopped with requests in progress, which had outlasted "
            "ollama_drain_seconds."
        )
    time.sleep(FLUSH_SECONDS)
    attempt("systemctl", "kill", "--signal=SIGTERM", proxy.unit)
    run("systemctl", "disable", "--now", proxy.unit)
