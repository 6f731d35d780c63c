"""A real HAProxy master on loopback, driven as a run drives it."""

import http.client
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy import ProxyService
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy_files import ProxyFiles
from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy_workers import Workers
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError

HAPROXY = os.environ.get("OLLAMA_LAB_HAPROXY", "haproxy")
# The key is looked up once the body has come, so a half-sent request keeps its worker alive.
CONFIG = """\
global
    stats socket {proxy.run_dir}/admin.sock mode 600 level admin expose-fd listeners
    maxconn 50
    nbthread 1
    default-path origin {proxy.config_dir}
defaults
    mode http
    timeout connect 5s
    timeout client 30s
    timeout server 30s
frontend door
    bind 127.0.0.1:{port}
    option http-buffer-request
    http-request set-var(txn.client) req.hdr(key),map(keys.map)
    http-request deny unless {{ var(txn.client) -m found }}
    http-request return content-type text/plain lf-string "{edition} %[var(txn.client)]"
backend pool
    server spare 127.0.0.1:{port} disabled
{more}
"""


class Master:
    def __init__(self, root):
        self.proxy = ProxyService("gateway", root)
        self.proxy.run_dir.mkdir(parents=True)
        self.workers, self.keys = Workers(self.proxy.run_dir), self.proxy.config_dir / "keys.map"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.change("first").write(Job(check_mode=False))
        main, master = self.proxy.config_dir / "haproxy.cfg", self.proxy.run_dir / "master.sock"
        self.process = subprocess.Popen(
            [HAPROXY, "-W", "-dR", "-f", main, "-S", master], start_new_session=True
        )

    def change(self, edition, more=""):
        main = CONFIG.format(proxy=self.proxy, port=self.port, edition=edition, more=more)
        files = {"haproxy.cfg": main, "keys.map": "# Who may ask.\naaa laptop\nbbb  ci\n"}
        return ProxyFiles(self.proxy, files, self.port)

    def reload(self, edition, more=""):
        self.change(edition, more).write(Job(check_mode=False))
        return self.workers.reload(lambda: self.process.send_signal(signal.SIGUSR2))

    def replace_keys(self, text):
        outdated = list(self.workers.outdated({"keys.map": text}))
        for copy in outdated:
            self.workers.replace_map(*copy)
        return len(outdated)

    def begin(self, key):
        """Returns once a worker has the request, which the result then finishes."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        connection.request("POST", "/", headers={"key": key, "content-length": "1"})
        self.ask(key)  # Its one thread takes them in turn.

        def finish():
            with closing(connection):
                connection.send(b".")
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else response.status

        return finish

    def ask(self, key):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", "/", headers={"key": key})
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else response.status


@pytest.fixture
def master():
    with tempfile.TemporaryDirectory() as root:  # tmp_path is too long for a socket
        master = Master(Path(root))
        try:
            while not (master.workers.serving() and master.workers.pids()):
                assert master.process.poll() is None
                time.sleep(0.01)
            yield master
        finally:
            os.killpg(master.process.pid, signal.SIGKILL)
            master.process.wait()


def test_a_reload_is_confirmed_once_the_new_worker_serves(master):
    old, finish = master.workers.serving(), master.begin("aaa")

    for edition in ("second", "third"):
        assert master.reload(edition)
        assert master.workers.serving() != old

    assert (finish(), master.ask("aaa")) == ("first laptop", "third laptop")


def test_a_failed_reload_is_told_and_the_old_worker_still_takes_keys(master):
    old = master.workers.serving()

    assert not master.reload("second", more="no-such-keyword")

    assert (master.workers.serving(), master.ask("aaa")) == (old, "first laptop")
    assert (master.replace_keys("bbb ci\n"), master.ask("aaa")) == (1, 403)
    assert master.reload("third")


def test_a_removed_key_stops_in_old_workers_too_and_no_other_does(master):
    removed, kept = master.begin("aaa"), master.begin("bbb")
    assert master.reload("second")

    assert master.replace_keys("bbb ci\nccc webui\n") == 2

    assert [master.ask(key) for key in ("aaa", "bbb", "ccc")] == [403, "second ci", "second webui"]
    assert (removed(), kept()) == (403, "first ci")


@pytest.mark.parametrize("count", [0, 500])
def test_a_map_of_any_size_is_replaced_once(master, count):
    text = "".join(f"{number:064x} a;client\\{number}\n" for number in range(count))

    assert (master.replace_keys(text), master.replace_keys(text)) == (1, 0)

    assert master.ask("aaa") == 403
    assert master.ask(f"{499:064x}") == ("first a;client\\499" if count else 403)


def test_a_map_that_a_worker_refuses_is_left_whole(master):
    with pytest.raises(HostError, match="did not take the new"):
        master.replace_keys(f"bbb ci\nccc {'x' * 20_000}\n")
    assert master.ask("aaa") == "first laptop"


def test_a_silent_worker_is_not_taken_to_have_the_keys(master, monkeypatch):
    monkeypatch.setattr(f"{Workers.__module__}.ANSWER_SECONDS", 0.2)
    os.kill(master.workers.serving(), signal.SIGSTOP)
    with pytest.raises(HostError, match="does not answer"):
        master.replace_keys("bbb ci\n")


def test_a_map_as_it_was_loaded_is_not_outdated(master):
    assert master.replace_keys(master.keys.read_text()) == 0


def test_a_stopping_worker_is_busy_until_its_last_request_ends(master):
    finish = master.begin("aaa")
    os.killpg(master.process.pid, signal.SIGUSR1)

    assert master.workers.are_busy()
    assert finish() == "first laptop"
    assert not master.workers.are_busy()


def test_each_backend_is_told_with_its_servers(master):
    spare = {"status": "MAINT", "sessions": 0, "queue": 0}
    assert master.workers.servers() == {
        "pool": {"sessions": 0, "queue": 0, "servers": {"spare": spare}}
    }


def test_new_files_are_checked_together_before_any_is_written(master):
    good = master.change("second", more=f"    acl a path -f {master.proxy.config_dir}/new.list")
    good.files["new.list"] = "/\n"
    good.require_accepted(HAPROXY)

    with pytest.raises(HostError, match=rf"(?s)refuses.*{master.proxy.config_dir}.*'no-such'"):
        master.change("second", more="no-such").require_accepted(HAPROXY)

    assert master.change("first").changed == []
    assert list(master.proxy.run_dir.parent.iterdir()) == [master.proxy.run_dir]
