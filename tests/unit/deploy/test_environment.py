"""Settings are compared by what they mean to Ollama, in planning and in verification."""

import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.inventory.meaning import same_setting
from ollama_deploy.verify.environment import environment_problems
from ollama_deploy.verify.evidence import Evidence
from tests.unit.deploy.builders import STORE, deployment, hand_set, settings, store, survey

FILE = "/etc/default/ollama"


@pytest.mark.parametrize(
    ("name", "same", "other"),
    [
        ("HOST", ["0.0.0.0", ":11434", "http://0.0.0.0:11434/", "[::]:11434"], "http://0.0.0.0"),
        ("HOST", ["", "localhost", " '127.0.0.1:11434' "], "127.0.0.1:11435"),
        ("KEEP_ALIVE", ["5m", "300s", "300", "0h5m", "1d"], "24h"),
        ("KEEP_ALIVE", ["-1", "-1m"], "0"),
        ("LOAD_TIMEOUT", ["0", "-1s"], "5m"),
        ("FLASH_ATTENTION", ["1", "true", '"True"', "off"], ""),
        ("NOPRUNE", ["", "0", "false"], "no"),
        ("DEBUG", ["1", "true"], "2"),
        ("MODELS", ["/srv/a", "/srv/a/", '"/srv//a"'], "/srv/a b"),
        ("NUM_PARALLEL", ["1", "01", ""], "2"),
        ("KV_CACHE_TYPE", ["q8_0", "Q8_0"], ""),
        ("ORIGINS", ["a,b", "b,a"], "a"),
    ],
)
def test_spellings(name, same, other):
    assert all(same_setting(f"OLLAMA_{name}", same[0], text) for text in same)
    assert not any(same_setting(f"OLLAMA_{name}", other, text) for text in same)


def problems(made, differing=(), **actual):
    environment = made.environment.public | actual
    found = Evidence(pid=1, version="1", listeners=(), environment=environment, differing=differing)
    return list(environment_problems(made.environment, found))


def test_a_file_that_overrides_ours_may_say_the_same_in_other_words():
    theirs = {
        "OLLAMA_HOST": "0.0.0.0",
        "OLLAMA_KEEP_ALIVE": "3600",
        "OLLAMA_FLASH_ATTENTION": "true",
        "OLLAMA_MODELS": f"{STORE}/",
    }
    stores = {path: store() for path in (STORE, f"{STORE}/")}
    host = survey(assignments=hand_set(FILE, True, **theirs), stores=stores)
    made = deployment(host, allow_from=["10.0.0.0/8"], keep_alive="1h", models_dir=STORE)
    assert (made.notes, problems(made, list(theirs), **theirs)) == ((), [])


def test_two_spellings_in_the_inventory_agree():
    assert settings(keep_alive="1d", environment={"OLLAMA_KEEP_ALIVE": "24h"}).keep_alive == 86400


@pytest.mark.parametrize(
    "changes",
    [
        {"unit_emptied": {"Environment": FILE}},
        {"unit_unset": [{"name": "OLLAMA_NUM_PARALLEL", "value": None, "file": FILE}]},
    ],
)
def test_a_line_that_would_undo_the_plan_is_refused(changes):
    with pytest.raises(DeployError, match=f"{FILE} has"):
        deployment(survey(**changes))


def test_a_default_gives_way_to_systemds_only_if_that_differs():
    theirs = hand_set(OLLAMA_NO_CLOUD="true", OLLAMA_KEEP_ALIVE="1h")
    made = deployment(survey(assignments=[found | {"inherited": True} for found in theirs]))
    assert made.environment.public["OLLAMA_NO_CLOUD"] == "1"
    assert made.environment.keep_alive_seconds == 3600


def test_our_secrets_override_an_environment_file_that_is_read_before_them():
    [found], extras = hand_set(FILE, True, HF_TOKEN=None), {"HF_TOKEN": "new"}
    made = deployment(survey(assignments=[found]), environment=extras)
    assert made.notes == (f"Replaces HF_TOKEN (from {FILE}).",)
    with pytest.raises(DeployError, match=f"{FILE} sets HF_TOKEN,"):
        deployment(survey(assignments=[found | {"beats_secrets": True}]), environment=extras)


@pytest.mark.parametrize(
    ("planned", "actual"),
    [
        ("http://me:hunter2@a", None),
        ("http://me:hunter2@a", "http://b"),
        ("http://a", None),
        ("http://a", "http://b"),
    ],
)
def test_a_wrong_proxy_fails_verification_whichever_is_secret(planned, actual):
    made = deployment(environment={"HTTPS_PROXY": planned})
    [problem] = problems(made, ["HTTPS_PROXY"], HTTPS_PROXY=actual)
    assert "HTTPS_PROXY" in problem
    assert "hunter2" not in problem


def test_a_secret_must_be_there_and_the_same():
    made = deployment(environment={"HF_TOKEN": "hunter2"})
    assert problems(made, HF_TOKEN=None) == []
    assert "has no HF_TOKEN" in problems(made)[0]
