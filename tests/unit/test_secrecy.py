"""The one rule for secrets, and each way by which one could get out."""

import json
from urllib.parse import quote, quote_plus

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import secrecy
from ansible_collections.ollama_deploy.core.plugins.module_utils.config_files import without_secrets
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import (
    excerpt,
    without_credentials,
)

from ollama_deploy.errors import BadInputError
from tests.unit.deploy.builders import deployment, settings, survey


@pytest.fixture(autouse=True)
def _nothing_hidden(monkeypatch):
    monkeypatch.setattr(secrecy, "_hidden", {})


@pytest.mark.parametrize(
    ("name", "harmless", "secret"),
    [
        ("HTTPS_PROXY", "http://proxy:3128/", "http://proxy/?key=abc"),
        ("http_proxy", "[::1]:3128", "me:a/b c@proxy"),
        ("OLLAMA_HOST", "0.0.0.0", "http://me:abc@host"),
        ("OLLAMA_AUTH", "true", "abc"),
        ("GGML_ANYTHING", "1", "abc"),
    ],
)
def test_a_known_name_is_harmless_only_with_a_value_of_its_kind(name, harmless, secret):
    assert (secrecy.is_secret(name, harmless), secrecy.is_secret(name, secret)) == (False, True)


@pytest.mark.parametrize("name", ["OLLAMA_LICENCE", "LLAMA_API_KEY", "DSN"])
def test_an_unknown_name_is_secret(name):
    assert secrecy.is_secret(name, "1")


@pytest.mark.parametrize(
    "password", ["hun/ter2", "12/hunter2", 'hun "ter2', "hun@ter2", "hün%ter2"]
)
@pytest.mark.parametrize("spell", [str, quote, quote_plus, json.dumps])
def test_a_password_is_hidden_by_its_value_however_it_is_spelled(password, spell):
    secrecy.hide({"HTTPS_PROXY": (url := f"http://me:{password}@proxy:3128")})
    said = without_credentials(f"map[HTTPS_PROXY:{spell(url)} A:1] refused {spell(password)}.")
    assert said.replace('"', "") == "map[HTTPS_PROXY:*** A:1] refused ***."


def test_the_part_of_a_password_that_go_takes_for_a_port_is_hidden():
    secrecy.hide({"HTTPS_PROXY": "http://me:abc/def@proxy"})
    assert without_credentials('invalid port ":abc" after host') == "invalid *** after host"


def test_a_commonplace_value_is_hidden_only_after_its_name():
    secrecy.hide({"DEVICE": "cuda", "OLLAMA_MODELS": "/srv/models"})
    said = without_credentials("DEVICE=cuda library=cuda /srv/models")
    assert said == "DEVICE=*** library=cuda /srv/models"


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@a:1", "me:hunter2@a", "http://hunter2@a", "http://me:a/ hunter2@a"]
)
def test_a_login_that_nobody_told_us_of_is_hidden_too(url):
    said = without_credentials(f"HOST:http://127.0.0.1:1 HTTPS_PROXY:{url} NO_PROXY:")
    assert "hunter2" not in said
    assert "http://127.0.0.1:1" in said


def test_a_long_line_is_not_cut_in_the_middle_of_a_secret():
    secrecy.hide({"HF_TOKEN": "hunter2" * 5})
    assert "hunter" not in excerpt("x " * 192 + "hunter2" * 5)


def test_a_diff_shows_only_lines_that_are_known_to_be_harmless():
    harmless = '[Service]\nEnvironment="OLLAMA_NUM_PARALLEL=2"\nProtectHome=yes\n# ours\n'
    by_hand = [
        "Environment=DSN=hunter2",
        "Environment=OLLAMA_DEBUG=1 DSN=hunter2",
        "ExecStartPre=login hunter2",
        "# it was hunter2",
        '  "DSN": "hunter2"',
        "  DSN: hunter2",
        "DSN=hunter2",
    ]
    shown = without_secrets(harmless + "\n".join(by_hand), "[Service]\n# ours\n")
    assert shown == harmless + "***\n" * len(by_hand)


@pytest.mark.parametrize(
    "variables",
    [
        {"environment": "{HF_TOKEN:hunter2}"},
        {"environment": {"HF_TOKEN hunter2": None}},
        {"environment": "{HTTPS_PROXY: http://me:a,hunter2@proxy}"},
        {"environment": {"OLLAMA_AUTH": "hunter2"}},
        {"environment": {"OLLAMA_HOST": "http://me:a/ hunter2@host"}},
        {"keep_alive": {"HF_TOKEN": "hunter2"}},
        {"keep_alive": "5m HF_TOKEN=hunter2"},
        {"models": [{"HF_TOKEN": "hunter2"}]},
        {"models": [{"name": "https://me:hunter2@hf.co/a/b"}]},
        {"docker_image": "me:hunter2@mirror/ollama"},
    ],
    ids=str,
)
def test_a_slip_in_the_inventory_is_not_echoed(variables):
    with pytest.raises(BadInputError) as refusal:
        settings(**variables)
    assert "hunter2" not in str(refusal.value)


def test_a_rerun_with_the_secrets_that_passed_takes_the_fast_path():
    extras, release = {"HF_TOKEN": "a"}, {"binary": "/usr/local/bin/ollama", "version": "0.24.0"}
    applied = deployment(survey(release=release), environment=extras).record.applied
    passed = {"plan": applied, "secrets": secrecy.salted_hash(extras)}
    host = survey(release=release, server={"version": "0.24.0", "last_pass": passed})
    assert deployment(host, environment=extras).is_in_place
    assert not deployment(host, environment={"HF_TOKEN": "b"}).is_in_place
    assert secrecy.salted_hash(extras) != passed["secrets"]
