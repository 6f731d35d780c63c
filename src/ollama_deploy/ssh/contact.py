"""Reach a host, wait until it has booted, and settle how modules will run on it."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from ollama_deploy.errors import DeployError
from ollama_deploy.ssh import readiness
from ollama_deploy.ssh.endpoint import old_key_removed, require_filled_in, resolve
from ollama_deploy.ssh.errors import SshUnreachableError
from ollama_deploy.ssh.failures import SshFailure, diagnose

ACCEPT_NEW = ("-o", "StrictHostKeyChecking=accept-new")
PROGRESS_SECONDS = 10
CLOUD_INIT_FAILED, TIMED_OUT = 1, 124  # its status 2 means finished, with recoverable errors


class HostShell(Protocol):
    def run(self, script: str, ssh_options: Sequence[str]) -> tuple[int, str]:
        """The status and all output. Raises ConnectionError with ssh's complaint."""

    def show(self, progress: str) -> None: ...


@dataclass(frozen=True)
class ContactRequest:
    name: str
    ssh_command: Sequence[str] | None  # None for any other kind of connection
    wait_seconds: int
    accept_host_key: bool = False
    check_mode: bool = False
    by_password: bool = False
    sudo: str = ""  # the program, if that is how the play becomes root
    has_sudo_password: bool = False
    python: str | None = None  # if the inventory names one
    ansible_pythons: Sequence[str] = ()


def first_contact(shell: HostShell, request: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {"refusal": None, **_Contact(shell, ContactRequest(**request)).make()}
    except DeployError as error:
        return {"refusal": str(error), "unreachable": isinstance(error, SshUnreachableError)}


class _Contact:
    def __init__(self, shell: HostShell, request: ContactRequest) -> None:
        self._shell, self._request = shell, request
        self._endpoint = resolve(request.ssh_command) if request.ssh_command else None
        self._options: tuple[str, ...] = ()
        self._warnings: list[str] = []
        self._key_accepted = False
        self._deadline = time.monotonic() + request.wait_seconds
        self._shown = ("", 0.0)
        if endpoint := self._endpoint:
            require_filled_in(request.name, endpoint.hostname, endpoint.user)
            self._options += ACCEPT_NEW if endpoint.asks_about_new_keys else ()
            self._options += ("-o", "LogLevel=ERROR") if endpoint.silent else ()

    def make(self) -> dict[str, Any]:
        request, host = self._request, self._wait_for_boot()
        readiness.require_systemd(host)
        python = readiness.choose_python(host, request.python, request.ansible_pythons)
        user = self._endpoint.user if self._endpoint else "The login"
        return {
            "python": python,
            "escalation": readiness.choose_escalation(host, user) if request.sudo else None,
            "key_accepted": self._key_accepted,
            "warnings": self._warnings,
        }

    def _wait_for_boot(self) -> readiness.Readiness:
        host, waited = self._probe(), False
        while True:
            if host.awaits_cloud_init and not waited:
                waited = self._wait_for_cloud_init()
            elif not host.is_booting:
                return host
            elif self._seconds_left() > 0:
                self._show(f"the boot to finish ({', '.join(host.jobs) or host.systemd})")
                time.sleep(1)
            else:  # Some machines never finish, over a unit that has nothing to do with us.
                self._warnings.append(
                    f"{self._request.name} is still {host.systemd} after "
                    f"{self._request.wait_seconds} s; going on. `systemctl list-jobs` says why."
                )
                return host
            host = self._probe()

    def _wait_for_cloud_init(self) -> bool:
        """False if the link broke first, as it does when cloud-init reboots the host."""
        self._show("cloud-init")
        script = f"timeout {max(self._seconds_left(), 1)} cloud-init status --wait"
        try:
            status, _ = self._shell.run(script, self._options)
        except ConnectionError:
            if self._seconds_left() > 0:
                return False
            status = TIMED_OUT
        if status == TIMED_OUT:
            raise DeployError(
                f"cloud-init is still setting the host up after {self._request.wait_seconds} s. "
                "Run again later, or raise ollama_boot_wait_seconds."
            )
        if status == CLOUD_INIT_FAILED:
            self._warnings.append(
                f"cloud-init failed on {self._request.name}; going on. "
                "`cloud-init status --long` says why."
            )
        return True

    def _probe(self) -> readiness.Readiness:
        request = self._request
        # The distribution's own comes first: it is the one that has apt's bindings.
        pythons = list(dict.fromkeys(["/usr/bin/python3", *request.ansible_pythons]))
        script = readiness.probe_script(
            [request.python] if request.python else pythons,
            request.sudo,
            try_sudo=not request.has_sudo_password,
        )
        output = self._run_patiently(script)
        if host := readiness.parse(output):
            return host
        raise DeployError(
            f"The login works, but runs no commands. The host says:\n{output.strip()[-600:]}\n"
            "Check ansible_user, and log in by hand once if the host asks for something."
        )

    def _run_patiently(self, script: str) -> str:
        first_seen: dict[float, float] = {}
        while True:
            try:
                return self._shell.run(script, self._options)[1]
            except ConnectionError as error:
                failure = self._diagnose(error)
            if failure.new_key_cures and self._request.accept_host_key and not self._key_accepted:
                self._accept_key()
                continue
            now = time.monotonic()
            since = first_seen.setdefault(failure.patience_seconds, now)
            if now - since >= failure.patience_seconds or self._seconds_left() <= 0:
                raise SshUnreachableError(failure.advice)
            self._show(f"SSH ({failure.said})")
            time.sleep(min(failure.pause_seconds, self._seconds_left()))

    def _diagnose(self, error: ConnectionError) -> SshFailure:
        if self._endpoint is None:
            raise SshUnreachableError(str(error))
        return diagnose(str(error), self._endpoint, by_password=self._request.by_password)

    def _accept_key(self) -> None:
        assert self._endpoint
        name = self._endpoint.key_name
        if self._request.check_mode:
            raise DeployError(
                f"Check mode does not change known_hosts, so the new host key of {name} was not "
                "accepted. Run without --check; playbooks/plan.yml changes nothing on the host."
            )
        self._key_accepted = True
        self._options = (*ACCEPT_NEW, *self._options)
        with old_key_removed(self._endpoint), suppress(ConnectionError):  # The probe will tell.
            self._shell.run("true", self._options)
        self._shell.show(f"accepted the new host key of {name}")

    def _seconds_left(self) -> int:
        return max(math.ceil(self._deadline - time.monotonic()), 0)

    def _show(self, awaited: str) -> None:
        last, at = self._shown
        if awaited != last or time.monotonic() - at >= PROGRESS_SECONDS:
            self._shown = (awaited, time.monotonic())
            self._shell.show(f"waiting up to {self._seconds_left()} s for {awaited}")
