"""The real HAProxy on loopback with a relay's files, in front of a simulated Ollama."""

import csv
import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from ansible_collections.ollama_deploy.core.plugins.module_utils.haproxy_workers import Workers
from ansible_collections.ollama_deploy.core.plugins.module_utils.relay_state import RelayState

from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.relay import render_relay
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.bind import Bind
from tests.lab.waiting import until
from tests.proxy.running_gateway import HAPROXY


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.server.links.append(self.connection)

    def do_OPTIONS(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.append(self.path)
        if self.path == "/silent":
            with suppress(OSError):
                self.rfile.read(1)
            self.server.was_hung_up_on.set()
            return
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._chunk({"port": self.server.server_port, "size": len(body), "headers": headers})
        if self.path == "/stream":
            self.server.may_finish.wait(30)
            self._chunk({"done": True})
        self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, message):
        line = f"{json.dumps(message)}\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))

    def log_message(self, *_):
        pass


class SimulatedOllama(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.paths, self.may_finish, self.was_hung_up_on = [], threading.Event(), threading.Event()
        self.links = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """HAProxy ends a check with a reset."""

    def stop(self):
        self.may_finish.set()
        self.shutdown()
        self.server_close()
        for link in self.links:  # as the end of a process does
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


class RunningRelay(ExitStack):
    def __init__(self):
        super().__init__()
        # Not pytest's folder, whose path is too long for a socket.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.authority = open_authority(self.folder / "authority", may_write=True)
        self.state, self.workers = RelayState(self.folder, self.folder), Workers(self.folder)
        self.tls = self.client_with(self.authority.gateway_credentials("127.0.0.1").client_bundle)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.start_ollama()

    def client_with(self, bundle):
        tls = ssl.create_default_context(cafile=self.authority.certificate_path)
        tls.check_hostname = False
        if bundle:
            (path := self.folder / "client.pem").write_text(bundle)
            tls.load_cert_chain(path)
        return tls

    def start_ollama(self, port=0):
        self.ollama = SimulatedOllama(port)
        self.callback(self.ollama.stop)

    def write(self, address="127.0.0.1", models=()):
        self.member = Member(host="a", address=address, port=self.port, version="1", models=models)
        files = render_relay(
            *(self.member, Bind(port=self.ollama.server_port)),
            self.authority.relay_credentials("a"),
            config_dir=self.folder,
            run_dir=self.folder,
        )
        files["haproxy.cfg"] = files["haproxy.cfg"].replace("    user haproxy\n", "")
        for name, text in files.items():
            if not (name == self.state.file.name and self.state.file.exists()):
                (self.folder / name).write_text(text)

    def start(self):
        main, master = self.folder / "haproxy.cfg", self.folder / "master.sock"
        self.master = subprocess.Popen(
            ["prlimit", "--nofile=4096", HAPROXY, "-W", "-dR", "-f", main, "-S", master],
            start_new_session=True,
        )
        self.callback(self.stop)
        until(lambda: self.state.reaches_ollama() and self.workers.pids())

    def stop(self):
        if self.master.poll() is None:
            os.killpg(self.master.pid, signal.SIGKILL)  # 2.4 may sleep through an early SIGTERM.
            self.master.wait()
            until(lambda: not self.state.is_running())

    def reload(self):
        assert self.workers.reload(lambda: self.master.send_signal(signal.SIGUSR2))

    def connect(self, tls=None):
        link = http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=tls or self.tls, timeout=30
        )
        return self.enter_context(closing(link))

    def get(self, path, link=None):
        (link := link or self.connect()).request("GET", path)
        response = link.getresponse()
        return response.status, response.read()

    def health(self):
        with closing(self.connect()) as link:
            return self.get("/relay/health", link)[0]

    def send(self, path="/api/chat", body=b"{}", headers=(), link=None):
        """The connection, on which the response is yet to be read."""
        (link := link or self.connect()).request("POST", path, body, dict(headers))
        return link

    def await_knock(self, gate):
        """Until that gate has turned a request away once more."""

        def refusals():
            rows = csv.DictReader(self.state._tell(f"show stat {gate}_gate 1 -1").splitlines())
            return int(next(rows)["dcon"])

        before = refusals()
        until(lambda: refusals() > before)


def answer(link):
    """The request as Ollama saw it."""
    response = link.getresponse()
    body = response.read()
    assert response.status == 200, body
    return json.loads(body)
