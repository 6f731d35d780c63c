"""One host, from bare to serving and on through reruns."""

import json
import re
import socket
import subprocess
from types import SimpleNamespace

import openai
import pytest

from ollama_deploy.cli.app import main
from ollama_deploy.cli.tunnel import listen
from tests.integration.support import (
    DROP_IN,
    DROP_INS,
    answer,
    files_of,
    refusal,
    server_environment,
    server_pid,
    wait_for,
    weights_sent_to,
)
from tests.lab import CURRENT_VERSION

SERVED = "smol:135m-fit"


@pytest.fixture(scope="module")
def job(module_lab):
    host = module_lab.start_host(ram="4GiB")
    inventory = module_lab.inventory(host)
    bare = files_of(host)
    check = module_lab.playbook(inventory, "site.yml", "--check", "--diff")
    after_check = SimpleNamespace(files=files_of(host), weights=weights_sent_to(module_lab, host))
    first = module_lab.playbook(inventory)
    assert first.rc == 0
    return SimpleNamespace(
        host=host,
        bare=bare,
        check=check,
        after_check=after_check,
        first=first,
        starts=host.run("journalctl -u ollama -t systemd | grep -c Started").stdout.strip(),
        run=lambda *arguments: module_lab.playbook(inventory, *arguments),
    )


def runner_pid(host):
    """Every release starts a process for each load."""
    return int(host.run(f"pgrep --parent {server_pid(host)}").stdout)


def test_check_mode_shows_the_plan_and_changes_nothing(job):
    assert job.check.rc == 0
    assert "8K tokens x 4 slots" in job.check.output
    assert '+Environment="OLLAMA_NUM_PARALLEL=4"' in job.check.output
    assert (job.after_check.files, job.after_check.weights) == (job.bare, 0)


def test_the_first_run_starts_the_server_once_with_the_plan(job):
    assert job.starts == "1"
    assert "Q8_0, 8K tokens x 4 slots, f16 cache" in job.first.output
    assert "cache: predicted 720 MiB, measured 720 MiB" in job.first.output
    assert re.search(r"generation [\d.]+ tokens/s", job.first.output)
    assert 'Environment="OLLAMA_NO_CLOUD=1"' in job.host.read(DROP_IN)
    assert job.host.run("ss -Hltn sport = 11434").stdout.split()[3::5] == ["127.0.0.1:11434"]


def test_the_command_line_plans_the_same(job, module_lab, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(module_lab.directory / "cache"))
    command = (
        f"plan smol:135m --hardware cpu --memory 4GiB --ollama-version {CURRENT_VERSION} --json"
    )
    monkeypatch.setattr("sys.argv", ["", *command.split(), "--registry", module_lab.server.url])
    with pytest.raises(SystemExit, match="0"):
        main()
    printed = json.loads(capsys.readouterr().out)
    [deployed] = [task.result["plan"] for task in job.first.tasks if "plan" in task.result]
    # The preset assumes a bandwidth, and a real CPU's is unknown.
    no_speed = dict.fromkeys(("tokens_per_second", "speed_calibrated", "speed_caveat"))
    assert printed["models"][0] | no_speed == deployed["models"][0] | no_speed
    assert printed["environment"].items() <= server_environment(job.host).items()


def test_openai_client_gets_a_reply_through_the_printed_ssh_command(job):
    with listen([0]) as free:
        port = free.getsockname()[1]
    printed = re.search(r"ssh -N -L .*", job.first.output)[0]
    command = printed.replace("-L 11434:", f"-F none -L {port}:")
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused")
    with subprocess.Popen(f"exec {command}", shell=True) as tunnel:
        try:
            wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
            reply = client.chat.completions.create(
                model=SERVED,
                messages=[{"role": "user", "content": "What is the capital of France?"}],
                temperature=0,
                max_tokens=10,
            )
        finally:
            tunnel.terminate()
    assert "Paris" in reply.choices[0].message.content


def test_a_rerun_changes_restarts_and_loads_nothing_even_with_the_registry_down(job, module_lab):
    before = server_pid(job.host), runner_pid(job.host), files_of(job.host)
    with module_lab.server.down():
        rerun = job.run("site.yml")
    assert (rerun.rc, rerun.changed) == (0, 0)
    assert (server_pid(job.host), runner_pid(job.host), files_of(job.host)) == before


def test_verify_alone_always_asks_and_unloads_nothing(job):
    before = runner_pid(job.host)
    verified = job.run("playbooks/verify.yml")
    assert (verified.rc, verified.changed) == (0, 0)
    assert (runner_pid(job.host), "known answer: " in verified.output) == (before, True)


def test_a_hand_edit_fails_verification_and_the_next_run_repairs_it(job):
    wanted = job.host.read(DROP_IN)
    job.host.write(DROP_IN, wanted.replace("NUM_PARALLEL=4", "NUM_PARALLEL=2"))
    job.host.run("systemctl daemon-reload; systemctl restart ollama")
    job.host.wait_for_ollama()
    assert "has OLLAMA_NUM_PARALLEL=2, but the plan needs 4" in refusal(
        job.run("playbooks/verify.yml")
    )

    job.host.run("systemctl disable --now ollama")
    assert job.run("site.yml").rc == 0
    assert job.host.read(DROP_IN) == wanted
    assert server_environment(job.host)["OLLAMA_NUM_PARALLEL"] == "4"
    assert job.host.run("systemctl is-enabled ollama").stdout == "enabled\n"


def test_a_drop_in_that_overrides_ours_is_named(job):
    late = f"{DROP_INS}/zz-tuning.conf"
    job.host.write(late, "[Service]\nEnvironment=OLLAMA_CONTEXT_LENGTH=1024\n")
    message = refusal(job.run("playbooks/plan.yml"))
    job.host.run(f"rm {late}")
    assert f"{late} sets OLLAMA_CONTEXT_LENGTH=1024" in message


def test_too_little_memory_is_refused_and_less_memory_gets_a_smaller_plan(job):
    before = files_of(job.host)
    job.host.set_ram("256MiB")
    assert "No plan fits" in refusal(job.run("site.yml"))
    assert files_of(job.host) == before

    job.host.set_ram("900MiB")
    smaller = job.run("site.yml")
    job.host.set_ram("4GiB")
    assert smaller.rc == 0
    assert "Paris" in answer(job.host, SERVED)
    environment = server_environment(job.host)
    assert (environment["OLLAMA_NUM_PARALLEL"], environment["OLLAMA_KV_CACHE_TYPE"]) == (
        "1",
        "q8_0",
    )
