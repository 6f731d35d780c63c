"""A host that reports 16 GiB, and whose server cannot allocate more than a few hundred MiB."""

from tests.integration.support import DROP_INS, TAG, answer, deploy, refusal, server_environment

LIMIT = f"{DROP_INS}/limit.conf"
AUTOMATIC = {"ollama_models": [{"name": TAG, "serve_as": "chat"}], "ollama_parallel": "auto"}
LONG = [{"name": TAG, "serve_as": name, "context": 8192} for name in ("chat", "extra")]
PINNED = {"ollama_models": LONG, "ollama_parallel": 4}


def served(run):
    *_, task = (task for task in run.tasks if "Set ollama_deployment" in task.name)
    [model] = task.result["ansible_facts"]["ollama_deployment"]["models"]
    return model


def test_an_automatic_plan_steps_down_and_stays_there_and_a_pinned_one_fails(lab):
    host = lab.start_host(ram="16GiB")
    host.install_ollama(lab.server.install_script_url)
    host.write(LIMIT, "[Service]\nLimitDATA=800M\n")

    first = deploy(lab, host, **AUTOMATIC)
    assert (first.rc, "plan again, since chat ran out of RAM" in first.output) == (0, True)
    assert "step chat down from Q4_K_M (8K tokens x 4 slots, f16 cache" in first.output
    assert served(first)["measured_bytes"] < 800 * 2**20
    slots = server_environment(host)["OLLAMA_NUM_PARALLEL"]
    assert (slots, "Paris" in answer(host, "chat")) == (str(served(first)["parallel"]), True)

    rerun = deploy(lab, host, **AUTOMATIC)
    assert (rerun.rc, rerun.changed, "no model was loaded" in rerun.output) == (0, 0, True)

    said = refusal(deploy(lab, host, "-e", "ollama_forget_overflow=true", **PINNED))
    assert "are both pinned, so the run did not try a smaller plan" in said
    assert said.endswith("What is new stays, unverified, until you delete it: extra.")
    assert ("rolled back" in said, "Paris" in answer(host, "chat")) == (True, True)
    assert server_environment(host)["OLLAMA_NUM_PARALLEL"] == slots
