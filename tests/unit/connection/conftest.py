"""A scripted shell and a clock that only sleeping moves. `ssh -G` is real, and connects nowhere."""

import shlex

import pytest

from ollama_deploy.ssh import contact

READY = {"uid": 1000, "systemd": "running", "python": "Python 3.12.3 /usr/bin/python3"}


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class ScriptedShell:
    """Each reply is ssh's complaint, a status, or the probe's findings. The last one repeats."""

    def __init__(self, replies):
        self.replies, self.calls, self.shown = list(replies), [], []

    def run(self, script, ssh_options):
        self.calls.append((script, " ".join(ssh_options)))
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if isinstance(reply, str):
            raise ConnectionError(f"Failed to connect to the host via ssh: {reply}")
        if isinstance(reply, tuple):
            return reply
        lines = [
            f"ollama-deploy:{key}={value}\r\n"
            for key, values in (READY | reply | {"end": ""}).items()
            for value in (values if isinstance(values, list) else [values])
            if value is not None
        ]
        return 0, "Welcome to Ubuntu" + "".join(lines)

    def show(self, progress):
        self.shown.append(progress)


@pytest.fixture
def known_hosts(tmp_path):
    return tmp_path / "known_hosts"


@pytest.fixture
def connect(monkeypatch, known_hosts):
    def run(*replies, ssh=("192.0.2.7",), **request):
        shell, clock = ScriptedShell(replies), Clock()
        monkeypatch.setattr(contact, "time", clock)
        login = {"name": "gpu", "connection": "local"}
        if ssh:
            options = ["-F", "none", "-o", f"UserKnownHostsFile={known_hosts}", *ssh[:-1]]
            login = {"name": "gpu", "host": ssh[-1], "ssh_args": shlex.join(options)}
        given = {"login": login, "wait_seconds": 300, **request}
        return contact.first_contact(shell, given) | {"shell": shell, "seconds": clock.now}

    return run
