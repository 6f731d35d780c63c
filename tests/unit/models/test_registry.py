"""Registries that work in unusual ways, and registries that fail."""

import threading
from dataclasses import replace

import pytest

from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.models import transport
from ollama_deploy.models.names import locate
from tests.unit.models.ggufs import gguf_bytes, weights_of

PINNED = "smol:135m-instruct-q8_0"


def test_only_the_header_is_fetched(registry, describe):
    header = gguf_bytes(tokens=40_000)
    registry.push("m:q4_K_M", header + bytes(8 << 20))
    assert describe("m:q4_K_M").variants[0].vocab_size == 40_000
    assert registry.bytes_sent < 2 * len(header)
    assert all(sent["User-Agent"].startswith("ollama/") for _, sent in registry.requests)


@pytest.mark.parametrize(
    ("switch", "value"),
    [("redirect_status", 302), ("redirect_status", 200), ("max_range_bytes", 999), ("token", "t")],
)
def test_variations_on_the_protocol(smol, describe, switch, value):
    setattr(smol, switch, value)
    assert describe(PINNED).variants[0].metadata["general.name"] == "chat"
    storage = [sent for path, sent in smol.requests if path.startswith("/storage/")]
    assert not any("Authorization" in sent for sent in storage)


def test_a_passing_fault_is_retried(smol, describe):
    faults = [(503, b""), (429, b"", ("Retry-After", "0"))]
    smol.faults["/manifests/"] = lambda: faults.pop() if faults else None
    assert describe(PINNED).notes == ()
    assert not faults


@pytest.mark.parametrize(
    ("path", "status", "cause", "exit_status"),
    [
        ("/manifests/", 401, "401 .*private", 1),
        ("/manifests/", 404, "not found", 2),
        ("/manifests/", 412, "newer Ollama", 1),
        ("/manifests/", 429, "429 .*rate", 1),
        ("/manifests/", 503, "503 .*server error", 1),
        ("/manifests/", 200, "not a valid manifest", 1),
        ("/storage/", 404, "file that the registry lacks", 1),
        ("/storage/", 403, "403", 1),
        ("/storage/", 200, "does not match its digest", 1),
    ],
)
def test_a_refusal_names_its_cause(smol, describe, path, status, cause, exit_status):
    smol.fail(path, status, b"<html>")
    with pytest.raises(DeployError, match=cause) as raised:
        describe("smol:135m")
    assert raised.value.exit_status == exit_status
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("path", ["-q8_0$", "instruct-q4_K_M$"])
@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_failed_probe_is_not_a_missing_quant(smol, describe, path, status):
    smol.fail(path, status)
    with pytest.raises(DeployError, match=str(status)):
        describe("smol:135m")


def test_a_quant_that_needs_a_newer_ollama_is_noted(smol, describe):
    smol.fail("-q8_0$", 412)
    description = describe("smol:135m")
    assert [variant.quant for variant in description.variants] == ["Q4_K_M", "F16"]
    assert "q8_0 needs a newer Ollama" in description.notes[0]


def test_range_ignored(smol, describe):
    smol.honours_range = False
    with pytest.raises(DeployError, match="ignores HTTP Range"):
        describe(PINNED)


def test_endless_redirects(smol, describe):
    smol.faults["/manifests/"] = lambda: (307, b"", ("Location", "/manifests/again"))
    with pytest.raises(DeployError, match="redirects without end"):
        describe(PINNED)


def test_silence(smol, describe, monkeypatch):
    monkeypatch.setattr(transport, "PATIENT", replace(transport.PATIENT, silence_seconds=0.05))
    done = threading.Event()
    smol.faults["/"] = lambda: done.wait(5) is None
    with pytest.raises(DeployError, match="timed out"):
        describe(PINNED)
    done.set()


def test_nothing_listening(registry, describe):
    registry.stop()
    with pytest.raises(DeployError, match=f"{registry.host} cannot be reached"):
        describe(PINNED)


def test_an_unusable_proxy_is_named_without_its_password(smol, describe, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("https_proxy", "ftp://user:hunter2@127.0.0.1:9")
    with pytest.raises(DeployError, match="proxy settings") as raised:
        describe(PINNED)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ({"tensor": b"t"}, "safetensors"),
        ({"config": {"remote_host": "https://cloud.example"}}, "cloud model"),
        ({"license": b"MIT"}, "no model layer"),
        ({"weights": b"not a model"}, "not a GGUF"),
        ({"weights": weights_of("m", "Q8_0")[:200]}, "truncated"),
        ({"weights": gguf_bytes(keys={"split.count": 2})}, "sharded"),
    ],
)
def test_a_tag_without_usable_weights(registry, describe, layers, cause):
    registry.push("m:latest", **layers)
    with pytest.raises(BadInputError, match=cause):
        describe("m")


@pytest.mark.parametrize(
    ("name", "url", "located", "insecure"),
    [
        ("m", "https://mirror.example/", "mirror.example/library/m:latest", False),
        ("u/m:t", "mirror.example:5000", "mirror.example:5000/u/m:t", False),
        ("mirror.example/u/m:t", "http://mirror.example/v2/", "mirror.example/u/m:t", True),
        ("hf.co/u/m:t", "http://mirror.example", "hf.co/u/m:t", False),
        ("registry.ollama.ai/library/m:t", "http://mirror.example", "m:t", False),
    ],
)
def test_a_mirror_replaces_only_the_default_host(name, url, located, insecure):
    result = locate(name, url)
    assert (str(result), result.insecure) == (located, insecure)


@pytest.mark.parametrize(
    "url",
    [
        "https://user:hunter2@mirror.example",
        "https://mirror.example/hunter2",
        "https://mirror.example?key=hunter2",
        "https://mirror.example:hunter2",
        "ftp://mirror.example",
        "http://",
    ],
)
def test_a_bad_registry_url_is_refused_and_never_quoted(url):
    with pytest.raises(BadInputError, match="registry's URL") as raised:
        locate("m", url)
    assert "hunter2" not in str(raised.value)
