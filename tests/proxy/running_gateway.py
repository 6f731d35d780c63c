"""The real HAProxy on loopback, with the files that a gateway is given."""

import csv
import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.front import render_gateway
from ollama_deploy.gateway.roster import Roster
from tests.lab.waiting import until
from tests.proxy.simulated_relay import SimulatedRelay

HAPROXY = os.environ.get("OLLAMA_LAB_HAPROXY", "haproxy")
KEYS = {
    "laptop": "laptop-0123456789abcdefghij",
    "ci": "/Ab+c//0123456789+abcdefg/hij==",
    "webui": "q?#%41,;\"'\\$HOME&0123456789abcdef",
}
ADMIN_KEY = "admin-0123456789abcdefghij"
STEADY = {"inter 500ms": "inter 1m"}  # A busy machine may miss a quick check.


def haproxy_version():
    told = subprocess.run([HAPROXY, "-v"], capture_output=True, text=True, check=True).stdout
    return tuple(map(int, re.search(r"version (\d+)\.(\d+)\.(\d+)", told).groups()))


# Older than any target's. It closes idle connections at a reload, and may answer no bad request.
IS_EARLY_2_4 = haproxy_version() < (2, 4, 14)


def status_of(connection):
    """None where the connection was closed with no response."""
    with suppress(http.client.RemoteDisconnected):
        return connection.getresponse().status
    return None


class RunningGateway(ExitStack):
    def __init__(self):
        super().__init__()
        # Not pytest's folder, whose path is too long for a socket.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="gate way")))
        self.authority = open_authority(self.folder / "authority", may_write=True)
        self.credentials = self.authority.gateway_credentials("127.0.0.1")
        self.tls = ssl.create_default_context(cadata=self.credentials.authority)
        self.relays = {}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def add(self, host, *models, **options):
        relay = SimulatedRelay(self.authority, self.folder, host, models, **options)
        self.callback(relay.stop)
        self.relays[host] = relay
        return relay

    def write(self, *, edits=(), roster=(), **options):
        """`edits` shorten the configuration's times."""
        fields = {"members": [relay.member for relay in self.relays.values()], **dict(roster)}
        files = render_gateway(
            Roster(name="127.0.0.1", port=self.port, authority="", **fields),
            *(self.credentials, KEYS, {"admin": ADMIN_KEY}),
            **{"config_dir": self.folder, "run_dir": self.folder, "bind_address": "127.0.0.1"}
            | options,
        )
        for old, new in {"    user haproxy\n": "", **dict(edits)}.items():
            assert old in files["haproxy.cfg"]
            files["haproxy.cfg"] = files["haproxy.cfg"].replace(old, new)
        for name, text in files.items():
            (self.folder / name).write_text(text)

    def complaints(self):
        checked = subprocess.run(
            [HAPROXY, "-c", "-f", self.folder / "haproxy.cfg"], capture_output=True, text=True
        )
        assert checked.returncode == 0, checked.stderr
        return checked.stderr

    def start(self, **options):
        self.write(**options)
        log = self.enter_context((self.folder / "log").open("a"))
        command = [HAPROXY, "-W", "-f", self.folder / "haproxy.cfg"]
        self.master = self.enter_context(
            subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        )
        self.callback(self.stop)
        self.callback(lambda: print(self.log))  # which pytest shows with a failure
        until(lambda: self.master.poll() is not None or self.worker())
        assert self.master.poll() is None, self.log
        return self

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.master.pid, signal.SIGKILL)  # 2.4 may sleep through a SIGTERM.

    def reload(self):
        old = self.worker()
        self.master.send_signal(signal.SIGUSR2)
        until(lambda: self.worker() not in (None, old))
        return old

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def tell(self, command):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self.folder / "admin.sock"))
            admin.sendall(f"{command}\n".encode())
            return admin.makefile().read()
        return ""

    def worker(self):
        pid = self.tell("show info").partition("\nPid: ")[2].partition("\n")[0]
        return int(pid) if pid else None

    def figure(self, backend, server, field):
        rows = csv.DictReader(self.tell(f"show stat {backend} -1 -1").splitlines())
        return next(row[field] for row in rows if row["svname"] == server)

    def await_state(self, **states):
        for host, state in states.items():
            until(lambda h=host, s=state: self.figure(f"verdict.{h}", h, "status") == s)

    def await_queue(self, backend, length):
        until(lambda: self.figure(backend, "BACKEND", "qcur") == str(length))

    def release(self):
        for relay in self.relays.values():
            relay.release.set()

    def settle(self):
        """End every stream, and have every host serve."""
        self.release()
        until(lambda: not self.is_relaying())
        for relay in self.relays.values():
            relay.health = 200
            relay.release.clear()

    def is_relaying(self):
        rows = csv.DictReader(self.tell("show stat -1 2 -1").splitlines())
        return any(row["scur"] not in (None, "0") for row in rows)

    def connect(self, **options):
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=self.tls, timeout=30, **options
        )
        self.callback(connection.close)
        return connection

    def connect_raw(self, tls=None):
        plain = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        return (tls or self.tls).wrap_socket(plain, server_hostname="127.0.0.1")

    def send(self, call, body=None, *, key=KEYS["laptop"], headers=(), connection=None):
        """The connection, on which the response is yet to be read."""
        connection = connection or self.connect()
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | dict(headers)
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(*call.split(" "), body, headers)
        return connection

    def call(self, *arguments, **options):
        connection = self.send(*arguments, **options)
        response = connection.getresponse()
        response.text = response.read().decode()
        if "connection" not in options:
            connection.close()
        return response

    def seen(self, *arguments, **options):
        """The request as a relay saw it."""
        response = self.call(*arguments, **options)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def chat(self, model, **options):
        return self.seen("POST /api/chat", {"model": model}, **options)["host"]

    def hold(self, model, how="after a line", **options):
        return self.send("POST /api/chat", {"model": model}, headers={"X-Hold": how}, **options)

    def stream(self, model, **options):
        """A response that has begun and is held open, with the `host` that serves it."""
        connection = self.hold(model, **options)
        response = connection.getresponse()
        response.connection = connection
        response.host = json.loads(response.readline())["host"]
        return response
