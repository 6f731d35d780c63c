"""`ollama-deploy bench` on a real server."""

import json
import os
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.integration.support import SERVED, TAG, deploy, files_of

EMBEDDER = "minilm-fit:latest"
DEPLOYED = {
    "ollama_models": [
        {"name": TAG, "context": 128, "preload": True},
        {"name": "minilm", "context": 128},
    ],
    "ollama_environment": {"OLLAMA_DEBUG": "1"},  # for the counts of cached tokens
}
# How many of a prompt's tokens a runner took from its cache: before 0.30, and from then on.
CACHED = re.compile(r"loading cache slot.* used=(\d+)|n_tokens = (\d+), memory_seq_rm")


@pytest.fixture(scope="module")
def served(module_lab):
    host = module_lab.start_host("served")
    assert deploy(module_lab, host, **DEPLOYED).rc == 0
    return host


@pytest.fixture
def start_bench(module_lab, served, tmp_path):
    def start(*options, **variables):
        inventory = module_lab.inventory(served, **DEPLOYED | variables)
        return subprocess.Popen(
            [Path(sys.prefix, "bin/ollama-deploy"), "bench", "--json", "-i", inventory, *options],
            cwd=tmp_path,
            env=os.environ | {"XDG_CACHE_HOME": str(module_lab.directory / "cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that Ctrl-C can go to all of it, as a terminal's does
            # A shell's background job, such as this suite may be, passes on that it ignores it.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    return start


def loaded(host):
    """Each model's context, and the whole hours for which it stays, up to a day."""

    def hours(row):
        left = datetime.fromisoformat(row["expires_at"]) - datetime.now(UTC)
        return min(round(left.total_seconds() / 3600), 24)

    return {r["name"]: (r["context_length"], hours(r)) for r in host.api("/api/ps")["models"]}


def test_what_is_deployed_is_measured_and_left_as_it_was(module_lab, served, start_bench):
    served.run(f"ollama stop {EMBEDDER}")
    served.wait_until("! ollama ps | grep -q minilm")
    files, since = files_of(served), served.run("date +%s.%N").stdout.strip()

    run = start_bench("--quick", ollama_models=["no-longer:this"])
    out, err = run.communicate()

    assert run.returncode == 0, out + err
    assert f"Measuring {SERVED}, {EMBEDDER}" in err
    chat, embedder = json.loads(out)["hosts"][0]["models"]
    for model in (chat, embedder):
        assert (model["load"]["page_cache"], model["spoiled_samples"]) == ("cold", 0)
        assert model["clients"][0]["total_tokens_per_second"]["median"] > 0
        for row in model["depths"]:
            assert row["prompt_tokens"] == pytest.approx(row["depth"], rel=0.1, abs=8)
            assert row["prompt_tokens_per_second"]["median"] > 0
    speed = chat["depths"][0]["tokens_per_second"]
    assert 0 < speed["low"] <= speed["median"] <= speed["high"]
    assert embedder["clients"][0]["texts_per_second"]["median"] > 0

    log = served.run(f"journalctl -u ollama -o cat --since=@{since}").stdout
    cached = [int(old or new) for old, new in CACHED.findall(log)]
    assert len(cached) >= 3
    assert max(cached) <= 4  # Two prompts' opening numbers may share digits.

    assert loaded(served) == {SERVED: (128, 24)}
    assert files_of(served) == files
    rerun = deploy(module_lab, served, **DEPLOYED)
    assert (rerun.rc, rerun.changed) == (0, 0)


def test_ctrl_c_puts_back_a_clients_own_load_before_it_returns(served, start_bench):
    served.api("/api/embed", {"model": EMBEDDER, "keep_alive": "3h", "options": {"num_ctx": 256}})
    before = loaded(served)

    with start_bench("--model", "minilm") as run:
        next(line for line in run.stderr if "a prompt of" in line)
        os.killpg(run.pid, signal.SIGINT)
        [host] = json.loads(run.stdout.read())["hosts"]

    assert (run.returncode, host["problems"]) == (130, ["The benchmark was interrupted."])
    assert [(model["name"], model["context"]) for model in host["models"]] == [(EMBEDDER, 128)]
    assert loaded(served) == before
    assert before[EMBEDDER] == (256, 3)
