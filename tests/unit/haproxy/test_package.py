"""Installing HAProxy. apt and systemd are simulated."""

from dataclasses import replace
from subprocess import CompletedProcess

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import haproxy_package as package
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError


class Simulated:
    def __init__(self):
        self.unit_state, self.fails, self.was_held, self.changes = "", None, None, []

    def run(self, _program, *words):
        self.changes += [" ".join(words)] * (words[0] not in ("show", "daemon-reload"))
        return self.unit_state

    def install(self, *_arguments):
        self.was_held = package._HOLD.exists()
        if self.fails != "early":
            package.BINARY.touch()
            self.unit_state = "enabled"
        if self.fails:
            raise HostError("apt failed")

    def ensure(self):
        return Job(check_mode=False).outcome(lambda job: package.ensure_haproxy(job, 0))

    def notes_on_leaving(self):
        return Job(check_mode=False).outcome(package.disown_haproxy)["notes"]


@pytest.fixture
def host(tmp_path, monkeypatch):
    host, mark = Simulated(), replace(package.INSTALLED_BY_US, path=tmp_path / "mark")
    monkeypatch.setattr(package, "BINARY", tmp_path / "haproxy")
    monkeypatch.setattr(package, "_HOLD", tmp_path / "haproxy.service.d/hold.conf")
    monkeypatch.setattr(package, "INSTALLED_BY_US", mark)
    monkeypatch.setattr(package, "run", host.run)
    monkeypatch.setattr(package, "attempt", lambda *argv: CompletedProcess(argv, 3))
    monkeypatch.setattr(package, "install_packages", host.install)
    return host


@pytest.mark.parametrize(
    ("unit_state", "changes"),
    [
        ("", ["disable --now haproxy.service"]),
        ("disabled", ["disable haproxy.service"]),  # the user's own unit, which may be running
        ("enabled", []),
    ],
)
def test_the_packages_service_is_left_as_it_was(host, unit_state, changes):
    host.unit_state = unit_state
    host.ensure()
    assert not host.ensure()["changed"]
    assert (host.was_held, package._HOLD.parent.exists(), host.changes) == (True, False, changes)
    assert "which a run installed, stays" in host.notes_on_leaving()[0]


def test_an_haproxy_that_was_there_is_not_touched(host):
    package.BINARY.touch()
    assert not host.ensure()["changed"]
    assert (host.was_held, host.changes, host.notes_on_leaving()) == (None, [], [])


@pytest.mark.parametrize(
    ("fails", "changes"), [("late", ["disable --now haproxy.service"]), ("early", [])]
)
def test_a_failed_install_is_finished_unless_the_user_has_made_their_own(host, fails, changes):
    host.fails = fails
    assert host.ensure()["failed"]
    host.fails = None
    package.BINARY.touch()
    host.ensure()
    assert host.changes == changes
