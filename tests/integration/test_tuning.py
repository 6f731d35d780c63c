"""Tuning against a real server. Which setting is the faster is simulated: see tests.lab.speeds."""

import re

from packaging.version import Version

from tests.integration.support import deploy, plan, server_pid
from tests.lab import CURRENT_VERSION
from tests.lab.clients import streaming_clients
from tests.lab.speeds import faster_with
from tests.lab.tiny_models import publish_drafting, publish_quick

CAN_DRAFT = Version(CURRENT_VERSION) >= Version("0.30")
CHAT = {"name": "tiny", "serve_as": "chat", "context": 512}
MODEL = {"ollama_models": [CHAT]}
TUNE = MODEL | {"ollama_tune": True, "ollama_tune_seconds": "forever"}
BATCH = re.compile(r"(?:Operation:commit .*?BatchSize:|starting llama-server.* -ub )(\d+)")
ONE_REQUEST_DURING_A_TRIAL = """
journalctl --follow -o cat --unit=ollama | { grep -qE 'BatchSize:256|-ub 256'
    curl -s 127.0.0.1:11434/api/generate -d '{"model": "chat"}' > /run/client-reply; }
"""


def parameters(host):
    lines = host.api("/api/show", {"model": "chat"})["parameters"].splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def journal(host):
    return host.run("journalctl --sync; journalctl -o cat --unit=ollama").stdout


def said(result):
    return " ".join(result.output.split())


def test_a_host_is_tuned_once_it_is_quiet_and_keeps_the_result_until_told_to_forget(lab, host):
    (publish_drafting if CAN_DRAFT else publish_quick)(lab.server.registry, "tiny")
    assert deploy(lab, host, **MODEL).rc == 0
    untuned, pid = parameters(host), server_pid(host)

    assert "A real run would: tune the plan" in said(deploy(lab, host, "--check", **TUNE))
    with streaming_clients(host, "chat", tokens=20) as clients:
        busy = deploy(lab, host, **TUNE)
    assert (busy.rc, busy.changed, "Tuning was put off" in said(busy)) == (0, 0, True)
    assert set(clients.outcomes()) <= {"whole", "short"}
    assert BATCH.findall(journal(host)) == ["512"]

    host.write("/run/client.sh", ONE_REQUEST_DURING_A_TRIAL)
    host.run("systemd-run sh /run/client.sh")
    with faster_with("batch 256", "draft 3"):
        tuned = deploy(lab, host, **TUNE)
    assert (tuned.rc, "Verified: " in tuned.output) == (0, True)
    assert "chat: batch 512, batch 256: " in said(tuned)
    assert "did not count, and were repeated" in said(tuned)
    assert '"done":true' in host.read("/run/client-reply")
    assert "256 256 512" in " ".join(BATCH.findall(journal(host)))  # Each trial has its own load.
    wins = {"num_batch": "256"} | ({"draft_num_predict": "3"} if CAN_DRAFT else {})
    assert parameters(host) == untuned | wins
    assert ("--spec-draft-n-max 4" in journal(host)) == CAN_DRAFT
    assert server_pid(host) == pid

    loads, again = BATCH.findall(journal(host)), deploy(lab, host, **TUNE)
    assert (again.rc, again.changed, BATCH.findall(journal(host))) == (0, 0, loads)
    assert "chat: batch 512, batch 256: " in said(again)
    assert plan(lab, host, **MODEL)["is_in_place"]  # with the option off

    assert deploy(lab, host, "-e", "ollama_forget_tuning=true", **MODEL).rc == 0
    assert parameters(host) == untuned
    assert "tuning" not in host.read("/var/lib/ollama-deploy/deployment.json")
