"""A refused certificate is final, and its cause is named. The TLS server is real, on loopback."""

import datetime
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import ApiError
from ansible_collections.ollama_deploy.core.plugins.module_utils.certificates import (
    certificate_remedy,
)
from ansible_collections.ollama_deploy.core.plugins.module_utils.install import download
from ansible_collections.ollama_deploy.core.plugins.module_utils.jobs import Job
from ansible_collections.ollama_deploy.core.plugins.module_utils.pull import Pull
from ansible_collections.ollama_deploy.core.plugins.module_utils.remedies import explain_request
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ollama_deploy.errors import RegistryError
from ollama_deploy.models.transport import Transport


class TlsServer(HTTPServer):
    connections = 0

    def get_request(self):
        self.connections += 1
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True), address


def write_certificate(path, name, first_day):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=test")
    start = datetime.datetime.now(datetime.UTC) + datetime.timedelta(first_day)
    end = start + datetime.timedelta(2)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, start, end)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)


@pytest.mark.parametrize(
    ("name", "first_day", "is_trusted", "said"),
    [
        ("localhost", -1, False, "not trusted"),
        ("localhost", -9, True, "clock"),
        ("localhost", 9, True, "clock"),
        ("other.example", -1, True, "for another name"),
    ],
)
def test_each_client_names_the_cause_after_one_try(
    tmp_path, monkeypatch, name, first_day, is_trusted, said
):
    write_certificate(pem := tmp_path / "server.pem", name, first_day)
    monkeypatch.setenv("no_proxy", "*")
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    with TlsServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(pem)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url, transport = f"https://localhost:{server.server_port}/", Transport((0, 24, 0))
        try:
            with pytest.raises(HostError, match=said):
                download(Job(check_mode=False), url, tmp_path / "file")
            with pytest.raises(RegistryError, match=said):
                transport.get(url, {})
            assert server.connections == 2
            trust = ["--cacert", pem] * is_trusted
            curl = subprocess.run(["curl", "-sS", *trust, url], capture_output=True, check=False)
        finally:
            transport.close()
            server.shutdown()
    assert said in certificate_remedy(curl.stderr.decode())


@pytest.mark.parametrize(
    ("cause", "said"),
    [
        ("certificate signed by unknown authority", "update-ca-certificates"),
        ("certificate has expired or is not yet valid: current time is after 2020", "clock"),
        ("certificate is valid for a.example, not b.example", "for another name"),
        ("cannot validate certificate for 10.0.0.2 because it doesn't contain any IP SANs", "name"),
    ],
)
def test_a_pull_is_not_tried_again(cause, said):
    error = ApiError(f"pull model manifest: tls: failed to verify certificate: x509: {cause}")
    with pytest.raises(HostError, match=said):
        Pull(None, None, {"tag": "m"}, 1, None)._give_up_or_wait(error, failures=1, tries=5)
    assert said in explain_request(error)


def test_a_network_fault_is_no_certificates():
    assert certificate_remedy("net/http: TLS handshake timeout\ndigest mismatch") is None
