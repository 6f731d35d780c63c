"""`ollama_verify_depth` on a real server: the fill, what is remembered of it, and a crash in it."""

import re

from tests.integration.support import DROP_IN, SERVED, TAG, answer, deploy, refusal, server_pid

MODELS = [{"name": TAG, "context": 512}, {"name": "minilm", "context": 256}]
HINT = "set ollama_verify_depth: full"
# Once a step of the fill has been answered. The kill may land in the next, or between the two.
KILL_DURING_FILL = """
until grep -qs 'filling the context of smol.*past [1-9]' /run/ollama-deploy/*.json
do sleep 0.02; done
sleep 0.2
pkill -KILL --parent "$(systemctl show --property=MainPID --value ollama)"
"""


def depths(run):
    assert run.rc == 0, run.failures
    [outcome] = [task.result for task in run.tasks if "deployment" in task.result]
    found = [(m["verified_depth"], m["context"]) for m in outcome["deployment"]["models"]]
    said = re.findall(r"proved to a depth of (\d+) of its (\d+) tokens", outcome["report"])
    assert [(int(depth), int(context)) for depth, context in said] == found
    return [depth / context for depth, context in found]


def test_the_context_is_filled_once_and_a_crash_in_it_is_rolled_back(lab, host):
    quick = deploy(lab, host, ollama_models=MODELS)
    pid = server_pid(host)
    assert all(0 < share < 0.1 for share in depths(quick))
    assert HINT in quick.output

    full = deploy(lab, host, ollama_models=MODELS, ollama_verify_depth="full")
    assert all(0.95 <= share < 1 for share in depths(full))
    assert (full.changed, server_pid(host), HINT in full.output) == (0, pid, False)
    assert "truncating input" not in host.run("journalctl --sync; journalctl -u ollama").stdout

    again = deploy(lab, host, ollama_models=MODELS, ollama_verify_depth="full")
    assert (depths(again), again.changed) == (depths(full), 0)
    assert "no model was loaded" in again.output

    before = host.read(DROP_IN)
    longer = {"ollama_models": [{"name": TAG, "context": 4096}], "ollama_parallel": 1}
    running = lab.start_playbook(lab.inventory(host, **longer, ollama_verify_depth="full"))
    host.run(KILL_DURING_FILL)
    said = refusal(running.wait())
    assert re.search(
        rf"{SERVED} failed as its context of 4,096 tokens was filled, past [1-9]", said
    )
    assert "The change was rolled back" in said
    assert (host.read(DROP_IN), "Paris" in answer(host)) == (before, True)
