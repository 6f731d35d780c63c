"""A SIMULATED relay, with a simulated Ollama behind it. It answers with what it was sent."""

import json
import select
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ollama_deploy.gateway.roster import Member, MemberModel


def served(name, *, context=8192, slots=1, **more):
    fields = {"tag": "tiny:1b", "weights": "sha256:" + "ab" * 32, "quant": "Q8_0"} | more
    return MemberModel(name=name, context=context, slots=slots, load_seconds=600, **fields)


class SimulatedRelay(ThreadingHTTPServer):
    """A request with `X-Hold` gets one line of its reply at once, and the rest on `release`."""

    request_queue_size = 512

    def __init__(self, authority, folder, host, models, *, address="127.0.0.1", identity=None):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), _Handler)
        credentials = authority.relay_credentials(identity or host)
        (bundle := folder / f"relay-{self.server_port}.pem").write_text(credentials.server_bundle)
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=credentials.authority)
        self.tls.load_cert_chain(bundle)
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self.member = Member(
            host=host, address=address, port=self.server_port, version="0.24.0", models=models
        )
        self.health = 200  # None leaves the check unanswered
        self.has = set()  # what a request's X-Needs must be among, or it is a 404
        self.requests, self.hung_up = [], []
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's look-up in DNS
        self.server_port = self.socket.getsockname()[1]

    def finish_request(self, request, client_address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as connection:
            _Handler(connection, client_address, self)

    def stop(self):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def answer(self):
        relay = self.server
        if self.path == "/relay/health":
            return self.reply(relay.health) if relay.health else self.rfile.read(1)
        seen = {
            "host": relay.member.host,
            "call": f"{self.command} {self.path}",
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "bytes": sum(map(len, self.body())),
            "port": self.client_address[1],
        }
        relay.requests.append(seen)
        line = json.dumps(seen).encode() + b"\n"
        if "X-Drop" in self.headers:
            self.close_connection = True
        elif "X-Status" in self.headers:
            self.reply(int(self.headers["X-Status"]), b"<html>", "text/html")
        elif self.headers.get("X-Needs") not in {None, *relay.has}:
            self.reply(404, b'{"error": "not found here"}')
        elif "X-Hold" in self.headers:
            self.hold(line, seen)
        else:
            self.reply(200, line)
        return None

    do_GET = do_HEAD = do_POST = do_DELETE = answer  # noqa: N815

    def body(self):
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        size = "Transfer-Encoding" in self.headers
        while size:
            size = int(self.rfile.readline() or b"0", 16)
            yield self.rfile.read(size + 2)[:-2]

    def hold(self, line, seen):
        if self.headers["X-Hold"] != "silently":
            self.begin_stream(line)
        while not self.server.release.wait(0.3):
            if select.select([self.connection], [], [], 0)[0]:
                self.server.hung_up.append(seen)
                self.close_connection = True
                return
        if self.headers["X-Hold"] == "silently":
            self.begin_stream(line)
        self.wfile.write(b"5\r\ndone\n\r\n0\r\n\r\n")

    def begin_stream(self, line):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        self.wfile.flush()

    def reply(self, status, body=b"", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass
