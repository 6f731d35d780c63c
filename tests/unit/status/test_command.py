"""The command with real Ansible, on hosts that cannot be reached; and its table."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ollama_deploy.report.status import status_lines
from ollama_deploy.ssh.fleet import HostOutcome
from ollama_deploy.status.fleet import host_entry
from tests.unit.cli.conftest import command

__all__ = ["command"]


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """Outside the checkout, an inventory whose hosts all refuse connections."""
    monkeypatch.chdir(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        login = f"ansible_host=127.0.0.1\nansible_port={closed.getsockname()[1]}"
        Path("hosts").write_text(f"[ollama]\nb\na\n[web]\nc\n[all:vars]\n{login}\n")
        yield Path("hosts")


def test_unreachable_hosts_are_listed_without_waiting_for_a_boot(hosts, command):
    began = time.monotonic()
    result = command("status -i hosts --json -e ollama_parallel=nonsense")

    assert time.monotonic() - began < 30
    assert (result.status, result.json["healthy"]) == (1, False)
    found = [(host["name"], host["health"]) for host in result.json["hosts"]]
    assert found == [("b", "unreachable"), ("a", "unreachable")]
    assert "Connection refused" in result.json["hosts"][0]["problems"][0]


def test_ansibles_own_inventory_the_target_and_the_limit_choose_the_hosts(hosts, command):
    Path("ansible.cfg").write_text("[defaults]\ninventory = hosts\nstdout_callback = minimal\n")
    hosts.write_text(f"{hosts.read_text()}ollama_target=a,web\n")
    assert [host["name"] for host in command("status --json --limit b,c").json["hosts"]] == ["c"]


def test_the_variables_of_a_users_own_play_can_be_given_as_a_file(hosts, command):
    Path("ollama.yml").write_text("ollama_models: [qwen3:8b]\nollama_target: web\n")
    found = command("status -i hosts --json -e @ollama.yml").json["hosts"]
    assert [host["name"] for host in found] == ["c"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i nowhere", "no inventory at 'nowhere'"),
        ("", "no host to look at"),
        ("-i hosts --limit c", "no host to look at"),
        ("-i hosts --limit typo", "no hosts to target"),
        ("-i hosts -e ollama_target=typo", "No host matches `typo`"),
    ],
)
def test_looking_at_no_host_is_never_healthy(hosts, command, arguments, message):
    result = command(f"status {arguments}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_a_vaulted_inventory_needs_its_password(hosts, command):
    Path("password").write_text("open sesame")
    vault = [sys.executable, "-m", "ansible", "vault", "encrypt", "--vault-password-file=password"]
    subprocess.run([*vault, hosts], check=True, stdin=subprocess.DEVNULL, capture_output=True)

    assert "--vault-password-file" in command("status -i hosts").err
    assert "unreachable" in command("status -i hosts --vault-password-file password").out


MODEL = "hf.co/unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:UD-Q4_K_XL-fit"
WHEN = "2027-01-02T12:00:00+00:00"
KINDS = ("planned", "own", "dropped", "stranded", "other", "total", "free")
STATUS = {
    **{"health": "healthy", "problems": [], "version": "0.33.0-rc2", "route": "native"},
    **{"drift": ["reboot"], "drift_unknown": None, "reloads_since": WHEN},
    "models": [
        {"name": MODEL, "served": True, "loaded": True, "size_bytes": 2**37, "gpu_bytes": 2**36}
        | {"context": 262144, "tokens_per_second": 131.62, "measured_at": WHEN}
    ],
    "reloads": [{"at": WHEN, "model": MODEL, "cause": "evicted", "evicted_by": "bge:m3"}] * 2,
    "disk": {f"{kind}_bytes": 999 * 2**30 for kind in KINDS},
}


def test_long_names_stay_whole_in_80_columns():
    name = "gpu-server-17.inference.eu-central-1.example.org"
    outcomes = [
        HostOutcome(name, {"status": {"status": STATUS}, "preview": {"actions": ["pull x"]}}),
        HostOutcome("short", {}, "No SSH connection. " * 9, is_unreachable=True),
    ]
    lines = status_lines(list(map(host_entry, outcomes)), 80)
    words = " ".join(lines).split()

    assert max(map(len, lines)) <= 80
    assert (words.count(name), words.count(MODEL)) == (4, 2)
    for cells in ("healthy 1 of 1 2 changes 2", "50% GPU 128.0 GiB 256K 131.6", "by bge:m3"):
        assert cells in " ".join(words)


def test_a_preview_that_fails_leaves_the_health_as_it_was_seen():
    entry = host_entry(HostOutcome("a", {"status": {"status": STATUS}}, "No answer."))
    assert (entry["healthy"], entry["drift"], entry["drift_unknown"]) == (True, None, "No answer.")


@pytest.mark.parametrize(
    ("health", "fate"),
    [("healthy", "has since been removed or replaced"), ("stopped", "Ollama does not list now")],
)
def test_weights_that_have_no_name_are_explained(health, fate):
    reload = {"at": WHEN, "model": "sha256:3304", "cause": "evicted", "evicted_by": "sha256:77ab"}
    status = STATUS | {"health": health, "reloads": [reload]}
    line = status_lines([host_entry(HostOutcome("a", {"status": {"status": status}}))], 300)[-1]

    assert line.startswith(f"  Reloaded a model that {fate} (weights sha256:3304) on ")
    assert line.endswith(f": evicted by a model that {fate} (weights sha256:77ab)")
