"""A server that is in use, or that has broken since it passed. Each test leaves it healthy."""

import pytest

from tests.integration.support import (
    SERVED,
    SMALL,
    TAG,
    answer,
    deploy,
    module,
    refusal,
    server_pid,
)
from tests.lab.clients import streaming_clients

TWO_SLOTS = {"ollama_parallel": 2, "ollama_keep_alive": "1h"}


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host()
    run = deploy(module_lab, host, **TWO_SLOTS)
    assert run.rc == 0
    assert "simultaneous questions: " in run.output
    return host


def verify(lab, host, **variables):
    inventory = lab.inventory(host, **SMALL | TWO_SLOTS | variables)
    return lab.playbook(inventory, "playbooks/verify.yml")


def runners(host):
    return host.run("pgrep -f -- '[-]-model .* --port'", check=False).stdout.split()


def test_a_rerun_and_verification_disturb_no_client(module_lab, server):
    before = runners(server)
    with streaming_clients(server, SERVED) as clients:
        rerun, verified = deploy(module_lab, server, **TWO_SLOTS), verify(module_lab, server)
    assert (rerun.rc, rerun.changed, verified.rc) == (0, 0, 0)
    assert "was loaded already" in verified.output
    assert (set(clients.outcomes()), runners(server)) == ({"whole"}, before)


def test_a_context_of_the_clients_own_is_left_to_them(module_lab, server):
    with streaming_clients(server, SERVED, num_ctx=1024) as clients:
        before = runners(server)
        rerun, verified = deploy(module_lab, server, **TWO_SLOTS), verify(module_lab, server)
        assert runners(server) == before
    assert (rerun.rc, rerun.changed, verified.rc, set(clients.outcomes())) == (0, 0, 0, {"whole"})
    assert "Verified only in part" in verified.output


def test_the_live_look_leaves_a_clients_options_and_keep_alive_alone(module_lab, server):
    server.api("/api/generate", {"model": SERVED, "keep_alive": "9m", "options": {"num_batch": 64}})
    before = (runners(server), server.api("/api/ps"))
    [found] = module(module_lab, server, "survey")["survey"]["server"]["live"]["loaded"]
    assert (found["state"], (runners(server), server.api("/api/ps"))) == ("answering", before)


def test_verification_says_so_when_it_reloads_a_runner_with_other_options(module_lab, server):
    server.api("/api/generate", {"model": SERVED, "options": {"num_batch": 64}})
    before, output = runners(server), verify(module_lab, server).output
    assert runners(server) != before
    assert ("loaded in " in output, "was loaded already" in output) == (True, False)


def test_a_hung_runner_fails_verification_and_a_rerun_heals_it(module_lab, server):
    answer(server)
    # A request that is stuck on it keeps Ollama from replacing the runner by itself.
    with streaming_clients(server, SERVED, tokens=2000):
        server.run(f"kill -STOP {runners(server)[0]}")
        message = refusal(verify(module_lab, server))
        server.run("touch /run/lab-clients/stop")
        rerun = deploy(module_lab, server, **TWO_SLOTS)
    assert "its runner is hung" in message
    assert (rerun.rc, "stopped with requests in progress" in rerun.output) == (0, False)
    assert "restart Ollama, since a loaded model gave no token" in rerun.output
    assert "Paris" in answer(server)


def test_a_change_of_settings_cuts_no_stream(module_lab, server):
    before = server_pid(server)
    with streaming_clients(server, SERVED, tokens=120) as clients:
        run = deploy(module_lab, server, **TWO_SLOTS | {"ollama_keep_alive": "2h"})
    assert run.rc == 0
    assert (server_pid(server) != before, run.output.count("restart Ollama, since its")) == (
        True,
        1,
    )
    assert set(clients.outcomes()) <= {"whole", "refused"}
    assert clients.outcomes()[-1] == "whole"


def test_the_wait_for_clients_has_its_limit(module_lab, server):
    with streaming_clients(server, SERVED, tokens=2000) as clients:
        run = deploy(module_lab, server, "--skip-tags=verify", ollama_drain_seconds=1, **TWO_SLOTS)
        cut = clients.outcomes().count("cut")
        server.run("systemctl stop client-first client-second")
    assert (run.rc, cut) == (0, 2)
    assert "stopped with requests in progress" in run.output


def test_a_clients_load_of_another_model_is_not_taken_for_ours(module_lab, server):
    models = [{"name": name, "resident": True} for name in (TAG, "minilm")]
    models[0]["context"] = 2048
    assert deploy(module_lab, server, ollama_models=models, **TWO_SLOTS).rc == 0
    live = module(module_lab, server, "survey")["survey"]["server"]["live"]
    assert [found["state"] for found in live["loaded"]] == ["answering"] * 2
    alone = verify(module_lab, server, ollama_models=models)
    server.run("ollama stop minilm-fit")
    request = '{"model": "minilm-fit", "input": "a", "keep_alive": 0}'
    embed = f"curl -s 127.0.0.1:11434/api/embed -d '{request}'"
    server.write("/run/embed.sh", f"while :; do {embed} >/dev/null; done")
    server.run(f"ollama stop {SERVED}; systemd-run --unit=embedder sh /run/embed.sh")
    beside = verify(module_lab, server, ollama_models=models)
    server.run("systemctl stop embedder")
    assert (alone.rc, beside.rc) == (0, 0)
    memory = [
        [row for row in run.output.splitlines() if "memory: " in row] for run in (alone, beside)
    ]
    assert memory[1][0] == memory[0][0] or "Ollama reports" in memory[1][0]


def test_a_model_that_claims_tools_is_offered_one(module_lab, server):
    """The model is too small to call it, so this shows only that Ollama takes the request."""
    tag = module_lab.server.model_name(TAG)
    template = "{{ .Tools }}{{ range .Messages }}<|im_start|>{{ .Role }}\n"
    template += "{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
    server.api("/api/create", {"model": tag, "from": tag, "template": template})
    run = deploy(module_lab, server, **TWO_SLOTS)
    assert run.rc == 0
    assert "tool call: it claims tools, but did not call the one offered: it said" in run.output
