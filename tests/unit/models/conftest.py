import ssl
from dataclasses import replace

import httpx
import pytest

from ollama_deploy.models import transport
from ollama_deploy.models.describe import describe_models
from ollama_deploy.models.holdings import Holdings
from ollama_deploy.models.request import ModelRequest
from ollama_deploy.versions import DEFAULT_OLLAMA_VERSION
from tests.unit.models.fake_registry import FakeRegistry
from tests.unit.models.ggufs import weights_of


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def registry(monkeypatch):
    """A loopback registry, which also answers for every public host: no request leaves."""
    server = FakeRegistry()
    send = httpx.HTTPTransport.handle_request

    def to_loopback(self, request):
        if request.url.host not in ("127.0.0.1", "localhost"):
            request.url = request.url.copy_with(
                scheme="http", host="127.0.0.1", port=server.server_port
            )
        return send(self, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", to_loopback)
    monkeypatch.setenv("no_proxy", "*")
    # Real waits, and certificates that plain HTTP never uses, would be most of the run time.
    monkeypatch.setattr(transport, "PATIENT", replace(transport.PATIENT, retry_delays=(0, 0)))
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda _: None)
    yield server
    server.stop()


@pytest.fixture
def smol(registry):
    """One model in the library's pattern, beside a base model that shares its names."""
    for tag in ("latest", "135m", "135m-instruct-q4_K_M"):
        config = {"model_type": "134.52M", "file_type": "Q4_K_M"}
        registry.push(f"smol:{tag}", weights_of("chat", "Q4_K_M"), config=config)
    registry.push("smol:135m-instruct-q8_0", weights_of("chat", "Q8_0"))
    registry.push("smol:135m-instruct-fp16", weights_of("chat", "F16"))
    registry.push("smol:135m-q4_K_M", weights_of("base", "Q4_K_M"))
    registry.push("smol:135m-q6_K", weights_of("base", "Q6_K"))
    return registry


@pytest.fixture
def describe(registry):
    """Describe one request, by default through the registry as a mirror."""

    def describe(
        name,
        *,
        url=registry.url,
        offline=False,
        stored=None,
        blobs=(),
        version=DEFAULT_OLLAMA_VERSION,
        **fields,
    ):
        request = ModelRequest(name=name, **fields)
        held = Holdings(stored or {}, frozenset(blobs))
        return describe_models(
            [request], registry=url, offline=offline, stored=held, ollama_version=version
        )[0]

    return describe
