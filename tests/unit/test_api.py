"""Addresses and model names, as people type them."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.api import Api
from ansible_collections.ollama_deploy.core.plugins.module_utils.names import parse_typed_name
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import HostError


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8000", "http://127.0.0.1:8000"),
        ('"0.0.0.0"', "http://127.0.0.1:11434"),
        ("::", "http://[::1]:11434"),
        ("[fd00::2]:81/", "http://[fd00::2]:81"),
        ("gpu-box", "http://gpu-box:11434"),
        ("http://gpu-box", "http://gpu-box:80"),
        (" HTTPS://gpu-box/llm/ ", "https://gpu-box:443/llm"),
    ],
)
def test_an_address_is_read_as_ollama_reads_it(typed, url):
    assert Api(typed).url == url


@pytest.mark.parametrize("typed", ["11434", "ftp://a", "a:port", "a:70000", "a b", "me:secret@a"])
def test_a_bad_address_is_refused(typed):
    with pytest.raises(HostError, match="`url`") as refusal:
        Api(typed)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "spelling", "full", "insecure"),
    [
        ("Qwen3", "Qwen3:latest", "registry.ollama.ai/library/qwen3:latest", False),
        ("https://ollama.com/library/a:8b", "a:8b", "registry.ollama.ai/library/a:8b", False),
        ("hf.co/Me/Repo:Q4_K_M", "hf.co/Me/Repo:Q4_K_M", "hf.co/me/repo:q4_k_m", False),
        ("http://box:5000/me/a", "box:5000/me/a:latest", "box:5000/me/a:latest", True),
    ],
)
def test_a_name_is_read_as_ollama_reads_it(typed, spelling, full, insecure):
    assert parse_typed_name(typed) == (spelling, full, insecure)


@pytest.mark.parametrize("typed", ["", "a:", "./a.gguf", "box:5000/a", "me:secret@box/me/a"])
def test_a_bad_name_is_refused(typed):
    with pytest.raises(HostError, match="is not a model name") as refusal:
        parse_typed_name(typed)
    assert "secret" not in str(refusal.value)
