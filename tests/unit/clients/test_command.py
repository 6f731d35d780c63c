"""What the command prints where, and how it ends."""

import json

import pytest

from ollama_deploy.clients.known import CLIENTS, find_client
from tests.unit.cli.conftest import command
from tests.unit.clients.hosts import CODER, EMBEDDER, model, outcome
from tests.unit.status.test_command import hosts

__all__ = ["command", "hosts"]


@pytest.fixture
def fleet(monkeypatch):
    """Simulated hosts, in place of the playbook's report."""
    outcomes = []
    monkeypatch.setattr("ollama_deploy.cli.clients.run_on_hosts", lambda *_: outcomes)
    return outcomes


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("opencode", ["OpenCode", "open-code"]),
        ("claude-code", ["claude", "Claude Code", "claude_code", "claudecode"]),
        ("codex", ["Codex CLI"]),
        ("continue", ["Continue", "continue.dev"]),
        ("open-webui", ["Open WebUI", "openwebui", "open_webui", " open-web-ui "]),
        ("ollama", ["ollama-cli", "the ollama command"]),
        ("openai", ["OpenAI", "OpenAI library", "python"]),
    ],
)
def test_a_client_is_known_by_what_people_call_it(name, spellings):
    assert {find_client(text).name for text in (name, *spellings)} == {name}


def test_an_unknown_client_is_refused_before_any_host_is_asked(command):
    result = command("clients -i nowhere opencod")
    assert (result.status, result.out) == (2, "")
    assert "Did you mean 'opencode'? Choose from opencode, claude-code" in result.err
    assert len(command("clients", "x" * 100_000).err) < 500


def test_standard_output_is_only_the_text_to_paste(fleet, command):
    fleet += [outcome(model("a:fit", 4096)), outcome(name="bare", record={})]
    result = command("clients open code -e ansible_password=s3cret --ask-vault-pass")

    assert (result.status, result.json["model"]) == (1, "ollama-gpu/a:fit")
    for said in (
        "~/.config/opencode/opencode.json",
        "Warning: a:fit on gpu has a context of 4K",
        "ollama-deploy tunnel gpu -i '/my hosts' --local-port 11434 --ask-vault-pass\n",
        "Error: bare: ollama-deploy has deployed nothing here",
    ):
        assert said in result.err
    assert "s3cret" not in result.err


def test_with_no_client_all_are_printed_and_json_has_the_same_texts(fleet, command):
    fleet.append(outcome(CODER, EMBEDDER))
    plain, found = command("clients --local-port 9000"), command("clients --local-port 9000 --json")

    assert (plain.status, plain.err, found.status, found.err) == (0, "", 0, "")
    assert [client["name"] for client in found.json["clients"]] == [c.name for c in CLIENTS]
    assert all(client["text"] in plain.out for client in found.json["clients"])
    [host] = found.json["hosts"]
    assert (host["url"], host["problems"]) == ("http://127.0.0.1:9000", [])
    assert host["tunnel"] in plain.out
    assert [(m["name"], m["context"]) for m in host["models"]] == [
        ("coder:fit", 65536),
        ("embed:fit", 512),
    ]


def test_a_client_that_nothing_suits_fails(fleet, command):
    fleet.append(outcome(EMBEDDER))
    result = command("clients codex")
    assert (result.status, result.out, "needs a chat model" in result.err) == (1, "", True)


def test_unreachable_hosts_fail_with_real_ansible(hosts, command):
    result = command("clients codex -i hosts --limit a --json")
    [host], [client] = result.json["hosts"], result.json["clients"]

    assert (result.status, host["name"], host["url"], client["text"]) == (1, "a", None, None)
    assert result.err.startswith("Error: a: The host is unreachable.")
    assert "Connection refused" in json.dumps(host["problems"])
