"""Asking relays over real mutual TLS. The relay is simulated by a server on loopback."""

import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import haproxy_members

from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.credentials import relay_identity

MEMBER = {"host": "a", "address": "192.0.2.1", "port": 1, "version": "0.24.0", "models": []}


class Replies(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/relay/health" else 200)
        self.end_headers()
        self.wfile.write(self.server.body.encode())


def credentials_of(authority):
    return authority.gateway_credentials("gateway").model_dump(exclude={"server_bundle"})


@pytest.fixture
def authority(tmp_path):
    return open_authority(tmp_path / "ca", may_write=False)


@pytest.fixture
def relay(authority, tmp_path):
    own = authority.relay_credentials("a")
    (tmp_path / "relay.pem").write_text(own.server_bundle)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=own.authority)
    context.load_cert_chain(tmp_path / "relay.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    with HTTPServer(("127.0.0.1", 0), Replies) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.body = json.dumps({"format": 1, **MEMBER})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def ask(port, credentials, host="a", addresses=("127.0.0.1",)):
    member = {"host": host, "addresses": addresses, "port": port, "identity": relay_identity(host)}
    return haproxy_members.ask_members([member], credentials)[host]


def test_addresses_are_tried_in_order_and_never_through_a_proxy(relay, authority, monkeypatch):
    port = relay.server_port
    monkeypatch.setattr(haproxy_members, "ANSWER_SECONDS", 1)
    with socket.create_server(("127.0.0.2", port)):  # which never answers
        monkeypatch.setenv("https_proxy", f"http://127.0.0.2:{port}")
        answer = ask(port, credentials_of(authority), addresses=["127.0.0.2", "127.0.0.1"])
    assert answer == {"address": "127.0.0.1", "port": port, "member": MEMBER, "health": 404}


def test_a_relay_cannot_answer_for_another_host_or_authority(relay, authority, tmp_path):
    other = open_authority(tmp_path / "other", may_write=False)
    assert "mismatch" in ask(relay.server_port, credentials_of(authority), host="b")["error"]
    assert "verify failed" in ask(relay.server_port, credentials_of(other))["error"]


@pytest.mark.parametrize("credentials", [None, {"authority": "", "client_bundle": ""}])
def test_nothing_is_asked_without_a_certificate(relay, credentials):
    assert "no certificate" in ask(relay.server_port, credentials)["error"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (json.dumps({"format": 2}), "a newer ollama-deploy"),
        (json.dumps(MEMBER | {"models": [{}]}), "not as a relay does"),
        ("[]", "not as a relay does"),
        ("<html>", "Expecting value"),
    ],
)
def test_a_strange_answer_is_an_error(relay, authority, body, cause):
    relay.body = body
    assert cause in ask(relay.server_port, credentials_of(authority))["error"]
