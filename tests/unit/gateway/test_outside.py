"""Verification from outside, against simulated servers on loopback that each have one fault."""

import json
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ollama_deploy.gateway import other_ways_in, outside
from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.refusals import REFUSALS
from ollama_deploy.gateway.roster import Member, MemberModel, Roster

HERE, NAME = "127.0.0.1", "gateway.invalid"
KEY, ADMIN_KEY = "hunter2-for-a-client", "hunter2-for-an-admin"
CHAT, EMBEDDER = "chat-fit:latest", "embed-fit:latest"
STREAM = [{"response": "One", "done": False}, {"done": True}]


def member(host, port, *names):
    sizes = {"context": 4096, "slots": 1, "load_seconds": 0, "weights": "w", "quant": "Q8_0"}
    models = [
        MemberModel(name=n, tag=n, capabilities=["embedding"] * (n == EMBEDDER), **sizes)
        for n in names
    ]
    return Member(host=host, address=HERE, port=port, version="0.24.0", models=models)


class SimulatedHandler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, content = self.server.respond(self.path, key, json.loads(body or "null"))
        lines = content if isinstance(content, list) else [content]
        text = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        with suppress(OSError):
            self.send_response(status)
            if not isinstance(content, list):
                self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass


class SimulatedFleet:
    """A gateway that does all that it should, until a test puts something in `faults`."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.requests, self.faults = folder, stack, [], {}
        self.authority = open_authority(folder / "ca", may_write=True)
        self.bundle = self.authority.gateway_credentials(NAME).server_bundle
        self.port = self.serve(self.respond, self.bundle)
        self.ollama_port = self.closed_port()
        self.members = [member("gw", self.closed_port(), CHAT, EMBEDDER)]

    def closed_port(self):
        held = self.stack.enter_context(socket.socket())
        held.bind((HERE, 0))
        return held.getsockname()[1]

    def serve(self, respond, bundle=None, *, demands_certificate=False, also_plain=False):
        server = self.stack.enter_context(ThreadingHTTPServer((HERE, 0), SimulatedHandler))
        server.respond, accept = respond, server.get_request
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.verify_mode = ssl.CERT_REQUIRED if demands_certificate else ssl.CERT_NONE

        def accept_tls():
            connection, peer = accept()
            if also_plain and connection.recv(1, socket.MSG_PEEK) != b"\x16":
                return connection, peer
            return tls.wrap_socket(connection, server_side=True), peer

        if bundle:
            (self.folder / "served.pem").write_text(bundle)
            tls.load_cert_chain(self.folder / "served.pem")
            server.get_request = accept_tls
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        self.stack.callback(server.shutdown)
        return server.server_port

    def respond(self, path, key, body):
        self.requests.append((path, key, body))
        who = {KEY: "client", ADMIN_KEY: "admin", "": "nobody"}.get(key, "stranger")
        if fault := self.faults.get(who) or self.faults.get((who, path)):
            return fault() if callable(fault) else fault
        if who in ("nobody", "stranger"):
            return 401, {}
        return {
            "/api/copy": (400 if who == "admin" else 403, {}),
            "/api/tags": (200, {"models": [{"name": CHAT}, {"name": EMBEDDER}]}),
            "/api/show": (200, {"model_info": {}}),
            "/api/ps": (200, {"models": []}),
            "/api/generate": (200, STREAM),
            "/api/embed": (200, {"embeddings": [[0.5]]}),
        }[path]

    def verify(self, name=NAME, **options):
        roster = Roster(name=name, port=self.port, authority="", members=self.members)
        given = {
            "trust": self.authority.certificate_path,
            "key": KEY,
            "admin_key": ADMIN_KEY,
            "gateway_host": "gw",
            "addresses": {"gw": HERE},
            "ollama_ports": {"gw": self.ollama_port},
            "wants_reply": True,
        }
        view = outside.verify_from_outside(roster, **given | options)
        assert "hunter2" not in repr(view)
        return view

    def asked(self):
        return [body for path, _, body in self.requests if path in ("/api/generate", "/api/embed")]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Loopback stands in for another machine, and a simulated DNS knows NAME."""
    resolve = socket.getaddrinfo

    def simulated_dns(host, *rest, **named):
        if host not in (HERE, *fleet.known_names):
            raise socket.gaierror(-2, "Name or service not known")
        return resolve(HERE, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", simulated_dns)
    monkeypatch.setattr(other_ways_in, "is_this_machine", lambda _: False)
    monkeypatch.setattr(outside, "_SETTLE_SECONDS", 0)
    with ExitStack() as stack:
        fleet = SimulatedFleet(tmp_path, stack)
        fleet.known_names = [NAME]
        yield fleet


def test_a_sound_gateway_passes_whatever_proxy_the_environment_names(fleet, monkeypatch):
    for variable in ("HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(variable, f"http://{HERE}:{fleet.closed_port()}")
    view = fleet.verify()
    assert (view.is_verified, view.notes) == (True, ())
    assert view.checked == (
        f"the certificate for {NAME}",
        "401 for no key",
        "401 for a wrong key",
        "403 for an ordinary key on a management path",
        "management with an admin key",
        "the list of models",
        "a host behind 2 of 2 names",
        f"a streamed reply from {CHAT}",
        "no other way in",
    )
    [request] = fleet.asked()
    assert request["system"]
    assert {"num_ctx", "keep_alive"}.isdisjoint(request | request["options"])
    assert [body for path, _, body in fleet.requests if path == "/api/copy"] == [{}, {}]


@pytest.mark.parametrize("missing", ["key", "admin_key"])
def test_one_kind_of_key_is_enough(fleet, missing):
    view = fleet.verify(**{missing: None})
    assert (view.is_verified, len(view.checked)) == (True, 8)


@pytest.mark.parametrize(
    ("when", "answer", "problem"),
    [
        ("nobody", (200, {}), "with no key got status 200"),
        ("stranger", (200, {}), "with a wrong key got status 200"),
        (("client", "/api/copy"), (400, {}), "ordinary key on a management path got status 400"),
        ("admin", (403, {}), "admin key on a management path got status 403"),
        (("client", "/api/tags"), (401, {"error": KEY}), "valid key for /api/tags got status 401"),
        (("client", "/api/tags"), (200, {"models": [{"name": CHAT}]}), f"not list {EMBEDDER}"),
        (("client", "/api/show"), (503, {}), "does not reach Ollama on gw"),
        (("client", "/api/show"), (200, {}), "does not reach Ollama on gw"),
        (("client", "/api/generate"), (200, STREAM[:1]), "no whole reply"),
        (("client", "/api/generate"), (200, [{"error": "runner died"}]), "runner died"),
        (("client", "/api/generate"), (503, {"error": "No host is free"}), "no whole reply"),
        (("client", "/api/generate"), (200, STREAM[1]), "was not streamed"),
    ],
)
def test_each_check_can_fail(fleet, when, answer, problem):
    fleet.faults[when] = answer
    view = fleet.verify()
    assert not view.is_verified
    assert [found for found in view.problems if problem not in found] == []


def test_an_embedder_is_asked_for_an_embedding(fleet):
    fleet.members = [member("gw", fleet.closed_port(), EMBEDDER)]
    assert f"an embedding from {EMBEDDER}" in fleet.verify().checked
    fleet.faults["client", "/api/embed"] = 200, {"embeddings": []}
    assert "no whole reply" in fleet.verify().problems[0]


def test_a_host_that_has_just_stepped_in_is_waited_for(fleet, monkeypatch):
    monkeypatch.setattr(outside, "_SETTLE_SECONDS", 60)
    answers = [(503, {})]
    fleet.faults["client", "/api/show"] = lambda: (
        answers.pop() if answers else (200, {"model_info": {}})
    )
    fleet.members = [member("gw", fleet.closed_port(), CHAT)]
    assert fleet.verify().is_verified


def test_a_dead_host_outside_the_run_is_a_note(fleet):
    fleet.faults["client", "/api/show"] = 503, {}
    view = fleet.verify(serving=["another"])
    assert (view.is_verified, fleet.asked()) == (True, [])
    assert "which this run did not verify" in view.notes[0]


@pytest.mark.parametrize(
    ("hosts", "running", "loaded", "asked"),
    [
        (1, {}, {}, []),
        (1, {EMBEDDER: 4096}, {}, [EMBEDDER]),
        (1, {}, {"h0": ["chat-fit"]}, [CHAT]),
        (1, {CHAT: 2048}, {"h0": [CHAT]}, []),  # at a client's own context
        (2, {CHAT: 4096}, {"h0": [CHAT]}, []),  # The request could go to the other host.
        (2, {}, {"h0": [CHAT], "h1": [CHAT]}, [CHAT]),
    ],
)
def test_no_model_is_loaded_unless_a_reply_is_wanted(fleet, hosts, running, loaded, asked):
    fleet.members = [member(f"h{n}", fleet.closed_port(), CHAT, EMBEDDER) for n in range(hosts)]
    rows = [{"name": name, "context_length": context} for name, context in running.items()]
    fleet.faults["client", "/api/ps"] = 200, {"models": rows}
    assert fleet.verify(wants_reply=False, loaded=loaded).is_verified
    assert [request["model"] for request in fleet.asked()] == asked


def test_a_wanted_reply_comes_from_a_loaded_model_first(fleet):
    assert f"an embedding from {EMBEDDER}" in fleet.verify(loaded={"gw": [EMBEDDER]}).checked


@pytest.mark.parametrize(
    "said", [REFUSALS["queue_full"][1], "server busy.  maximum pending requests exceeded"]
)
def test_a_full_queue_is_a_note(fleet, said):
    fleet.faults["client", "/api/generate"] = 503, {"error": said}
    view = fleet.verify()
    assert view.is_verified
    assert "is busy or slow" in view.notes[0]


def test_a_wait_behind_clients_is_a_note(fleet, monkeypatch):
    is_over = threading.Event()
    fleet.stack.callback(is_over.set)
    fleet.faults["client", "/api/generate"] = lambda: is_over.wait() and (200, STREAM)
    monkeypatch.setattr(outside, "_REPLY_SECONDS", 0.05)
    view = fleet.verify()
    assert view.is_verified
    assert "is busy or slow" in view.notes[0]


def test_a_name_that_does_not_resolve_yet_is_checked_at_the_address(fleet):
    fleet.known_names = []
    view = fleet.verify()
    assert view.is_verified
    assert f"so it was verified at {HERE}" in view.notes[0]


@pytest.mark.parametrize("fault", ["name", "authority", "own certificate", "no TLS"])
def test_no_key_is_sent_to_a_server_with_the_wrong_certificate(fleet, tmp_path, fault):
    other = open_authority(tmp_path / "other", may_write=True)
    options = {
        "name": {"name": "other.invalid"},
        "authority": {"trust": other.certificate_path},
        "own certificate": {
            "trust": None,
            "own_bundle": other.gateway_credentials(NAME).server_bundle,
        },
    }.get(fault, {})
    if fault == "no TLS":
        fleet.port = fleet.serve(fleet.respond)
    view = fleet.verify(may_be_unreachable=True, **options)
    assert "does not show the gateway's certificate" in view.problems[0]
    assert fleet.requests == []


@pytest.mark.parametrize("has_root", [False, True])
def test_the_users_certificate_passes_with_a_note_if_its_issuer_is_unknown(
    fleet, monkeypatch, has_root
):
    root = fleet.authority.certificate_path.read_text() * has_root
    bundle = fleet.bundle.replace("-----BEGIN PRIVATE", f"{root}-----BEGIN PRIVATE")
    fleet.port = fleet.serve(fleet.respond, bundle)
    view = fleet.verify(trust=None, own_bundle=bundle)
    assert view.is_verified
    assert "does not trust the issuer" in view.notes[0]
    monkeypatch.setenv("SSL_CERT_FILE", str(fleet.authority.certificate_path))
    assert fleet.verify(trust=None, own_bundle=bundle).notes == ()


def test_a_closed_port_is_a_problem_unless_it_is_expected(fleet):
    fleet.port = fleet.closed_port()
    assert f"`ufw allow {fleet.port}/tcp`" in fleet.verify().problems[0]
    view = fleet.verify(may_be_unreachable=True)
    assert (view.problems, view.checked, view.is_verified) == ((), (), False)
    assert "was not verified from outside" in view.notes[0]


def test_a_hang_up_is_what_a_controller_outside_allow_from_gets(fleet):
    listener = fleet.stack.enter_context(socket.create_server((HERE, 0)))
    fleet.port = listener.getsockname()[1]

    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(4096)

    threading.Thread(target=hang_up, daemon=True).start()
    view = fleet.verify(may_be_unreachable=True, addresses={})
    assert (view.problems, view.was_reached) == ((), False)


def test_plain_http_on_the_gateways_port_is_found(fleet):
    fleet.port = fleet.serve(fleet.respond, fleet.bundle, also_plain=True)
    [problem] = fleet.verify().problems
    assert "answers plain HTTP" in problem


def test_an_open_ollama_is_found_even_if_the_gateway_is_out_of_reach(fleet):
    fleet.ollama_port = fleet.serve(lambda *_: (200, {"version": "0.24.0"}))
    view = fleet.verify()
    assert "Ollama on gw answers" in view.problems[0]
    assert "no other way in" not in view.checked
    fleet.port = fleet.closed_port()
    assert fleet.verify(may_be_unreachable=True).problems == view.problems


def test_what_is_not_a_members_ollama_is_no_problem(fleet):
    fleet.ollama_port = fleet.serve(lambda *_: (200, {"another": "program"}))
    assert fleet.verify().is_verified
    fleet.ollama_port = fleet.serve(lambda *_: (200, {"version": "0.24.0"}))
    fleet.members = [member("gpu1", fleet.closed_port(), CHAT)]
    view = fleet.verify()
    assert view.is_verified
    assert "Ollama on gw answers" in view.notes[0]


@pytest.mark.parametrize("demands", [True, False])
def test_a_relay_must_demand_a_certificate(fleet, demands):
    port = fleet.serve(lambda *_: (200, {"format": 1}), fleet.bundle, demands_certificate=demands)
    fleet.members = [member("gw", port, CHAT)]
    problems = fleet.verify().problems
    assert ["without the gateway's certificate" in p for p in problems] == [True] * (not demands)


def test_the_controllers_own_ports_are_not_tried(fleet, monkeypatch):
    monkeypatch.undo()
    fleet.port = fleet.serve(fleet.respond, fleet.authority.gateway_credentials(HERE).server_bundle)
    fleet.ollama_port = fleet.serve(lambda *_: (200, {"version": "0.24.0"}))
    view = fleet.verify(HERE)
    assert (view.is_verified, view.checked[-1]) == (True, "no plain HTTP")
    assert not other_ways_in.is_this_machine("192.0.2.7")  # It only binds, and sends nothing.
