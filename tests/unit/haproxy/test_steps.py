"""Setting up and removing. systemd and HAProxy are simulated; tests/proxy has the real HAProxy."""

import json
import socket
import time
from subprocess import CompletedProcess

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import (
    haproxy_inspection,
    haproxy_removal,
    haproxy_setup,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy import ProxyService
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job

FILES = {"haproxy.cfg": "crt server.pem map(keys.map)", "server.pem": "1", "keys.map": "1"}


class Simulated:
    """Stands in for `systemctl`, and for the workers."""

    def __init__(self, proxy):
        self.proxy, self.verbs, self.started_at, self.is_failing = proxy, [], None, False

    def run(self, _program, verb, *_arguments):
        self.verbs += [verb] * (verb in ("restart", "reload", "reload-or-restart"))
        if verb in ("restart", "reload") and not self.is_failing:
            self.started_at = time.time()
        return "UnitFileState=enabled" if self.proxy.unit_file.exists() else ""

    def attempt(self, *argv):
        return CompletedProcess(argv, 0, self.run(*argv) and "[ALERT] no room")

    def serving(self):
        return self.started_at and 1

    def reload(self, signal_master):
        signal_master()
        return not self.is_failing

    def maps(self, _pid):
        return {"keys.map": "keys.map"}

    def outdated(self, _maps):
        return []

    def are_busy(self):
        return True

    def set_up(self, files=FILES, port=0, **options):
        self.verbs.clear()
        step = haproxy_setup.set_up
        return Job(check_mode=False).outcome(
            lambda j: step(j, "gateway", files, port, 0, **options)
        )

    def remove(self, *, check_mode=False):
        step = haproxy_removal.remove_proxy
        return Job(check_mode=check_mode).outcome(lambda job: step(job, "gateway", 0))


@pytest.fixture
def host(tmp_path, monkeypatch):
    host = Simulated(ProxyService("gateway", tmp_path))
    for module in (haproxy_setup, haproxy_removal):
        monkeypatch.setattr(module, "ProxyService", lambda _role: host.proxy)
        monkeypatch.setattr(module, "Workers", lambda _folder: host)
        monkeypatch.setattr(module, "run", host.run)
        monkeypatch.setattr(module, "attempt", host.attempt)
    monkeypatch.setattr(haproxy_setup, "ensure_haproxy", lambda *_: None)
    monkeypatch.setattr(haproxy_setup, "BINARY", tmp_path / "haproxy")
    monkeypatch.setattr(haproxy_setup.processes, "started_at", lambda _pid: host.started_at)
    monkeypatch.setattr(haproxy_removal, "installed_proxies", list)
    monkeypatch.setattr(haproxy_removal, "FLUSH_SECONDS", 0)
    return host


def files_of(host):
    return {path: path.read_text() for path in host.proxy.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("changes", "verbs"),
    [
        ({}, []),
        ({"keys.map": "2", "roster.json": "{}"}, []),
        ({"server.pem": "2"}, ["reload"]),
        ({"haproxy.cfg": "other"}, ["reload"]),
    ],
)
def test_only_what_haproxy_reads_at_start_needs_a_reload(host, changes, verbs):
    assert (host.set_up()["changed"], host.verbs) == (True, ["restart"])
    assert (host.set_up(FILES | changes)["changed"], host.verbs) == (bool(changes), verbs)


def test_a_reload_that_is_owed_is_made(host):
    host.set_up()
    host.started_at -= 60
    assert "changed after it started" in host.set_up()["actions"][0]
    assert host.verbs == ["reload"]


def test_an_edited_unit_is_put_back_without_a_restart(host):
    host.set_up()
    before = files_of(host)
    host.proxy.unit_file.write_text(before[host.proxy.unit_file] + "Nice=5\n")
    assert "next start" in host.set_up()["notes"][0]
    assert (files_of(host), host.verbs) == (before, [])


@pytest.mark.parametrize("is_first", [True, False])
def test_a_failure_leaves_the_files_as_they_were(host, is_first):
    if not is_first:
        host.set_up()
    before, host.is_failing = files_of(host), True
    assert "[ALERT] no room" in host.set_up(FILES | {"server.pem": "2"})["msg"]
    assert files_of(host) == before


def test_a_failed_reload_that_ends_the_old_worker_starts_the_old_files(host):
    host.set_up()
    host.reload = lambda _signal: setattr(host, "started_at", None)
    assert host.set_up(FILES | {"server.pem": "2"})["failed"]
    assert host.verbs == ["reload-or-restart"]


def test_a_stale_look_changes_nothing(host):
    generation = host.proxy.generation()
    assert host.set_up(generation=generation)["changed"]
    stale = host.set_up(FILES | {"keys.map": "2"}, generation=generation)
    assert (stale["stale"], stale["changed"]) == (True, False)


@pytest.mark.parametrize(
    "path", ["etc/systemd/system/ollama-gateway.service", "etc/ollama-gateway/haproxy.cfg"]
)
def test_the_users_own_file_is_neither_replaced_nor_removed(host, path):
    (theirs := host.proxy.root / path).parent.mkdir(parents=True)
    theirs.write_text("mine")
    assert f"{theirs} exists, and no run wrote it" in host.set_up()["msg"]
    assert not host.remove()["changed"]
    assert files_of(host) == {theirs: "mine"}


def test_a_masked_unit_is_refused(host):
    host.proxy.unit_file.parent.mkdir(parents=True)
    host.proxy.unit_file.symlink_to("/dev/null")
    assert "is masked" in host.set_up()["msg"]


def test_a_newer_roster_is_not_replaced(host):
    host.set_up(FILES | {"roster.json": json.dumps({"format": 2})})
    assert "A newer ollama-deploy" in host.set_up()["msg"]


def test_a_busy_port_is_refused_before_any_change(host):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is taken by" in host.set_up(port=port)["msg"]
    assert files_of(host) == {}


@pytest.mark.parametrize(
    ("port", "is_active", "count"), [(443, True, 0), (443, False, 1), (8443, True, 1)]
)
def test_a_socket_with_no_visible_process_is_ours_only_where_we_serve(
    host, monkeypatch, port, is_active, count
):
    host.proxy.receipt.write({"files": {}, "ports": [443]})
    monkeypatch.setattr(
        haproxy_inspection.processes, "listeners", lambda: [{"port": port, "pid": None}]
    )
    monkeypatch.setattr(haproxy_inspection, "name_holders", list)
    monkeypatch.setattr(ProxyService, "is_active", lambda _proxy: is_active)
    assert len(haproxy_inspection.port_holders(host.proxy, port)) == count


def test_removal_takes_only_our_files_and_tells_of_cut_requests(host):
    host.set_up()
    (theirs := host.proxy.config_dir / "notes").write_text("mine")
    planned, removed = host.remove(check_mode=True), host.remove()

    assert planned["actions"] == removed["actions"] != []
    assert "stopped with requests in progress" in removed["notes"][0]
    assert files_of(host) == {theirs: "mine"}
    assert not host.remove()["changed"]
