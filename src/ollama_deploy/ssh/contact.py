"""Reach a host, wait until it has booted, and settle how modules will run on it."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from ollama_deploy.errors import DeployError, SshUnreachableError
from ollama_deploy.ssh.endpoint import Endpoint, resolve
from ollama_deploy.ssh.failures import diagnose
from ollama_deploy.ssh.known_hosts import ACCEPT_NEW, old_key_removed
from ollama_deploy.ssh.login import Login
from ollama_deploy.ssh.readiness import Readiness, probe_script

PROGRESS_SECONDS = 10
CLOUD_INIT_FAILED, TIMED_OUT = 1, 124  # its status 2 means finished, with recoverable errors


class HostShell(Protocol):
    def run(self, script: str, ssh_options: Sequence[str]) -> tuple[int, str]:
        """The status and all output. Raises ConnectionError with ssh's complaint."""

    def show(self, progress: str) -> None: ...


def first_contact(shell: HostShell, request: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return {"refusal": None, **_Contact(shell, **request).make()}
    except DeployError as error:
        return {"refusal": str(error), "unreachable": isinstance(error, SshUnreachableError)}


@dataclass
class _Contact:
    shell: HostShell
    login: Mapping[str, Any]  # the fields of a Login
    wait_seconds: int
    accept_host_key: bool = False
    check_mode: bool = False
    by_password: bool = False
    checks_host_keys: bool = True  # Ansible's host_key_checking
    sudo: str = ""  # the program, if that is how the play becomes root
    has_sudo_password: bool = False
    python: str | None = None  # if the inventory names one
    ansible_pythons: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._login = Login(**self.login)
        # No other connection runs the ssh program, whose options and complaints we know.
        self._endpoint = resolve(self._login) if self._login.connection == "ssh" else None
        self._options: tuple[str, ...] = ()
        self._warnings: list[str] = []
        self._key_accepted = False
        self._deadline = time.monotonic() + self.wait_seconds
        self._shown = ("", 0.0)
        if endpoint := self._endpoint:
            # `ask` is ssh's default. Any other value is the user's choice, and stands.
            if self.checks_host_keys and endpoint["StrictHostKeyChecking"] == "ask":
                self._options += ACCEPT_NEW
            if endpoint["LogLevel"] in ("SILENT", "QUIET", "FATAL"):  # It would fail in silence.
                self._options += ("-o", "LogLevel=ERROR")

    def make(self) -> dict[str, Any]:
        host = self._wait_for_boot()
        host.require_systemd()
        python = host.choose_python(self.python, self.ansible_pythons)
        user = self._endpoint["User"] if self._endpoint else "The login"
        return {
            "python": python,
            "escalation": host.choose_escalation(user) if self.sudo else None,
            "key_accepted": self._key_accepted,
            "warnings": self._warnings,
        }

    def _wait_for_boot(self) -> Readiness:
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
                    f"systemd on {self._login.name} is still {host.systemd} after "
                    f"{self.wait_seconds} s, and the run continues. "
                    "`systemctl list-jobs` there shows what it is waiting for."
                )
                return host
            host = self._probe()

    def _wait_for_cloud_init(self) -> bool:
        """False if the link broke first, as it does when cloud-init reboots the host."""
        self._show("cloud-init")
        script = f"timeout {max(self._seconds_left(), 1)} cloud-init status --wait"
        try:
            status, _ = self.shell.run(script, self._options)
        except ConnectionError:
            if self._seconds_left() > 0:
                return False
            status = TIMED_OUT
        if status == TIMED_OUT:
            raise DeployError(
                f"cloud-init is still setting the host up after {self.wait_seconds} s. "
                "Run again later, or raise ollama_boot_wait_seconds."
            )
        if status == CLOUD_INIT_FAILED:
            self._warnings.append(
                f"cloud-init failed on {self._login.name}, and the run continues. "
                "`cloud-init status --long` there shows the error."
            )
        return True

    def _probe(self) -> Readiness:
        # The distribution's own comes first: it is the one that has apt's bindings.
        usual = list(dict.fromkeys(["/usr/bin/python3", *self.ansible_pythons]))
        pythons = [self.python] if self.python else usual
        script = probe_script(pythons, self.sudo, try_sudo=not self.has_sudo_password)
        output = self._run_patiently(script)
        if (host := Readiness(output)).is_complete:
            return host
        raise DeployError(
            f"The login works, but runs no commands. The host says:\n{output.strip()[-600:]}\n"
            "Check ansible_user, and log in by hand once if the host asks for something."
        )

    def _run_patiently(self, script: str) -> str:
        first_seen: dict[float, float] = {}
        while True:
            try:
                return self.shell.run(script, self._options)[1]
            except ConnectionError as error:
                if self._endpoint is None:
                    raise SshUnreachableError(str(error)) from None
                failure = diagnose(str(error), self._endpoint, by_password=self.by_password)
            if failure.new_key_cures and self.accept_host_key and not self._key_accepted:
                self._accept_key(self._endpoint)
                continue
            now = time.monotonic()
            since = first_seen.setdefault(failure.patience_seconds, now)
            if now - since >= failure.patience_seconds or self._seconds_left() <= 0:
                raise SshUnreachableError(failure.advice)
            self._show(f"SSH ({failure.said})")
            time.sleep(min(failure.pause_seconds, self._seconds_left()))

    def _accept_key(self, endpoint: Endpoint) -> None:
        name = endpoint.key_name
        if self.check_mode:
            raise DeployError(
                f"Check mode does not change known_hosts, so the new host key of {name} was not "
                "accepted. Run without --check; playbooks/plan.yml changes nothing on the host."
            )
        self._key_accepted = True
        self._options = (*ACCEPT_NEW, *self._options)
        with old_key_removed(endpoint), suppress(ConnectionError):  # The next try reports it.
            self.shell.run("true", self._options)
        self.shell.show(f"accepted the new host key of {name}")

    def _seconds_left(self) -> int:
        return max(math.ceil(self._deadline - time.monotonic()), 0)

    def _show(self, awaited: str) -> None:
        last, at = self._shown
        if awaited != last or time.monotonic() - at >= PROGRESS_SECONDS:
            self._shown = (awaited, time.monotonic())
            self.shell.show(f"waiting up to {self._seconds_left()} s for {awaited}")
