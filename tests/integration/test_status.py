"""`ollama-deploy status` on real servers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ollama_deploy.units import MIB
from tests.integration.support import SERVED, SMALL, STORE, TAG, deploy

SECRET = {"ollama_environment": {"HF_TOKEN": "s3cret"}}


@pytest.fixture(scope="module")
def served(module_lab):
    host = module_lab.start_host("served")
    assert deploy(module_lab, host).rc == 0
    return host


@pytest.fixture
def status(module_lab, tmp_path):
    def status(*hosts, cache=module_lab.directory / "cache", **variables):
        inventory = module_lab.inventory(*hosts, **SMALL | variables)
        run = subprocess.run(
            [Path(sys.prefix, "bin/ollama-deploy"), "status", "--json", "-i", inventory],
            cwd=tmp_path,
            env=os.environ | {"XDG_CACHE_HOME": str(cache)},
            capture_output=True,
            text=True,
        )
        assert "s3cret" not in run.stdout + run.stderr
        assert run.stdout, run.stderr
        return run.returncode, *json.loads(run.stdout)["hosts"]

    return status


def files_of(host):
    folders = f"/etc/systemd /var/lib/ollama-deploy /run/ollama-deploy {STORE}"
    return host.run(f"find {folders} -printf '%p %C@\\n' | sort").stdout


def test_a_bare_host_fails_the_look_and_hides_no_other(module_lab, served, status):
    code, bare, found = status(module_lab.start_host("bare"), served)

    assert (code, bare["health"], bare["drift"]) == (1, "not deployed", ["deploy Ollama"])
    assert (found["health"], found["drift"]) == ("healthy", [])
    [model] = found["models"]
    assert (model["name"], model["served"]) == (SERVED, True)
    assert model["tokens_per_second"] > 0


def test_drift_is_listed_and_nothing_is_changed_or_loaded(served, status):
    served.run(f"ollama stop {SERVED}")
    served.wait_until("! ollama ps | grep -q smol")
    before = files_of(served)
    preloaded = [SMALL["ollama_models"][0] | {"preload": True}]

    code, found = status(served, ollama_models=preloaded, **SECRET)

    assert code == 0
    assert "write /etc/ollama-deploy/secrets.env" in found["drift"]
    assert files_of(served) == before
    assert served.api("/api/ps")["models"] == []


def test_reloads_and_the_disk(module_lab, served, status):
    for context in (2048, 512):
        served.api("/api/generate", {"model": SERVED, "options": {"num_ctx": context}})
    served.api("/api/pull", {"model": module_lab.server.model_name("minilm"), "insecure": True})
    served.run(f"ollama cp {module_lab.server.model_name(TAG)} mine")
    served.run(f"truncate -s 5M {STORE}/blobs/sha256-{'0' * 64}; chown -R ollama: {STORE}/blobs")

    _, found = status(served)

    assert (found["reloads"][0]["model"], found["reloads"][0]["cause"]) == (SERVED, "num_ctx")
    assert (found["models"][0]["context"], found["models"][0]["gpu_bytes"]) == (512, 0)
    sizes = [found["disk"][f"{kind}_bytes"] // MIB for kind in ("planned", "own", "stranded")]
    assert sizes == [100, 43, 5]


@pytest.mark.parametrize(
    "mistake", [{"ollama_parallel": "many"}, {"ollama_keep_alive": "{{ undefined_name }}"}]
)
def test_health_is_shown_with_a_mistake_in_the_inventory(served, status, mistake):
    code, found = status(served, **mistake)
    assert (code, found["drift"], found["models"][0]["name"]) == (0, None, SERVED)
    assert found["drift_unknown"]


def test_a_hung_runner_is_unhealthy_even_with_no_plan(served, status):
    served.api("/api/generate", {"model": SERVED})
    runner = served.run("grep -la 'blobs/sha256[-]' /proc/[0-9]*/cmdline").stdout.split("/")[2]
    served.run(f"kill -STOP {runner}")
    code, found = status(served, ollama_parallel="many")
    served.run(f"kill -CONT {runner}")
    assert (code, found["health"]) == (1, "unhealthy")
    assert "hung" in found["problems"][0]


def test_health_is_shown_with_the_registry_down(module_lab, served, status, tmp_path):
    with module_lab.server.down():
        code, found = status(served, cache=tmp_path / "empty")
    assert (code, found["drift"]) == (0, None)
    assert "Cannot describe" in found["drift_unknown"]


def test_a_lost_name_and_a_stopped_server_are_unhealthy(served, status):
    served.run(f"ollama rm {SERVED}")
    code, found = status(served)
    assert (code, found["health"]) == (1, "unhealthy")
    assert SERVED.lower() in " ".join(found["problems"]).lower()

    served.run("systemctl stop ollama")
    code, found = status(served)
    assert (code, found["health"]) == (1, "stopped")
    assert "start Ollama, since it was not running" in found["drift"]
