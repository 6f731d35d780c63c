import datetime

import pytest
from ansible.utils.helpers import pct_to_int

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.settings import parse_settings
from tests.unit.deploy.builders import deployment, settings


@pytest.mark.parametrize(
    ("variables", "name", "value"),
    [
        ({"models": [{"name": "qwen3:8b", "context": "32k"}]}, "OLLAMA_CONTEXT_LENGTH", "32768"),
        ({"parallel": "2"}, "OLLAMA_NUM_PARALLEL", "2"),
        ({"kv_cache_type": " Q8_0"}, "OLLAMA_KV_CACHE_TYPE", "q8_0"),
        ({"keep_alive": "1d"}, "OLLAMA_KEEP_ALIVE", "24h"),
        ({"keep_alive": -1}, "OLLAMA_KEEP_ALIVE", "-1"),
        ({"keep_alive": 0}, "OLLAMA_KEEP_ALIVE", "0s"),
        ({"environment": {"OLLAMA_KEEP_ALIVE": "2 hours"}}, "OLLAMA_KEEP_ALIVE", "2h"),
        ({"environment": {"OLLAMA_DEBUG": "off"}}, "OLLAMA_DEBUG", "0"),
        ({"environment": {"OLLAMA_NO_CLOUD": False}}, "OLLAMA_NO_CLOUD", "0"),
        ({"environment": {"OLLAMA_LOAD_TIMEOUT": "1d"}}, "OLLAMA_LOAD_TIMEOUT", "24h"),
        ({"environment": {"OLLAMA_ORIGINS": ["a://b", "c://d"]}}, "OLLAMA_ORIGINS", "a://b,c://d"),
        ({"environment": {"GGML_ANY": True}}, "GGML_ANY", "1"),
        ({"environment": '{"OLLAMA_DEBUG": true}'}, "OLLAMA_DEBUG", "1"),
        ({"models": '[{name: "qwen3:8b", context: 8K}]'}, "OLLAMA_CONTEXT_LENGTH", "8192"),
        ({"host": "localhost:8080"}, "OLLAMA_HOST", "127.0.0.1:8080"),
        ({"allow_from": "192.0.2.7/24"}, "OLLAMA_HOST", "0.0.0.0:11434"),
    ],
)
def test_what_ollama_would_misread_is_converted(variables, name, value):
    assert deployment(**variables).environment.public[name] == value


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"models": []}, "ollama_models is empty"),
        ({"models": [{"name": "a", "contxt": 1}]}, "Did you mean 'context'"),
        ({"models": [{"name": "a", "state": "absent"}]}, "under a, .* options are name, quant"),
        ({"models": [{"name": "a", "parallel": 2}]}, "Set ollama_parallel, which applies to every"),
        ({"models": ["a", {"name": "b", "context": "big"}]}, "ollama_models: b: context: "),
        ({"models": ["a", None]}, "An entry is empty"),
        ({"ignore_variables": "ollama_target"}, "cannot be ignored"),
        ({"models": [{"qwen3": "8b"}]}, "with no space after the colon"),
        ({"models": [{"name": "a", "sources": "./model.gguf"}]}, "is a file"),
        ({"models": ["a:1", {"name": "b", "serve_as": "A:1"}]}, "twice"),
        ({"models": [f"m{number}" for number in range(65)]}, "has 65 models. List at most 64"),
        ({"parallel": "four"}, "ollama_parallel: "),
        ({"parallel": True}, "ollama_parallel: "),
        ({"parallel": 0}, "ollama_parallel: "),
        ({"kv_cache_type": "q9"}, "Choose from f16, q8_0, q4_0"),
        ({"keep_alive": False}, "is not a duration"),
        ({"version": 0.3}, "Write all three numbers"),
        ({"version": datetime.date(2026, 1, 1)}, "is not a release"),
        ({"host": "127.0.0.1:99999"}, "from 1 to 65535"),
        ({"host": 11434}, "is not an IP address"),
        ({"allow_from": ["0.0.0.0/0"]}, "does not limit who may connect"),
        ({"allow_from": ["192.0.2.1; flush ruleset"]}, "is not an address"),
        ({"models_dir": "~/models"}, "Give a full path"),
        ({"models_dir": "/srv/a\nb"}, "line break"),
        ({"models_dir": "/usr"}, "belongs to the system"),
        ({"volume": "/dev/vdb", "models_dir": "/srv/ollama"}, "not a folder under /mnt/ollama"),
        ({"environment": {"A": "one\nExecStart=two"}}, "line break"),
        ({"environment": {"A B": "1"}}, "is not a name"),
        ({"environment": {"OLLAMA_NUM_PARALLEL": 4}}, "Set ollama_parallel instead"),
        ({"environment": {"OLLAMA_FLASH_ATTENTION": "off"}}, "is decided by the plan"),
        ({"environment": {"OLLAMA_DEBUG": "maybe"}}, "neither true nor false"),
        ({"environment": {"ollama_debug": 1}}, "in capitals: OLLAMA_DEBUG"),
        ({"environment": {"OLLAMA_MAX_QUEUE": 1}, "max_queue": 2}, "Keep one of the two"),
        ({"host": "localhost", "allow_from": "192.0.2.7"}, "cannot reach"),
    ],
)
def test_the_rest_is_refused_with_the_cause(variables, message):
    with pytest.raises(BadInputError, match=message):
        settings(**variables)


@pytest.mark.parametrize(
    "bind",
    ["0.0.0.0", ":11434", "::", "[::]", "[::]:80", "http://0.0.0.0", "'0.0.0.0'", "192.0.2.7",
     "https://:443", "::ffff:0.0.0.0", "0", "myhost", " 0.0.0.0 ", "0.0.0.0:11434/"],
)  # fmt: skip
@pytest.mark.parametrize("through_extras", [False, True])
def test_every_spelling_of_a_public_bind_is_refused(bind, through_extras):
    with pytest.raises(BadInputError, match=r"no authentication|not an IP address"):
        settings(**{"environment": {"OLLAMA_HOST": bind}} if through_extras else {"host": bind})


@pytest.mark.parametrize(
    "variables",
    [
        {"environment": {"HTTPS_PROXY": "http://me:hunter2@proxy\nx"}},
        {"environment": ["HF_TOKEN=hunter2"]},
        {"environment": {"HF_TOKEN=hunter2": None}},
        {"registry": "https://me:hunter2@mirror.example"},
    ],
)
def test_a_refusal_does_not_repeat_a_secret(variables):
    with pytest.raises(BadInputError) as refusal:
        settings(**variables)
    assert "hunter2" not in str(refusal.value)


def test_secrets_stay_out_of_everything_that_becomes_a_fact():
    extras = {"HEADERS": "hunter2", "HTTPS_PROXY": "http://me:hunter2@proxy", "NO_PROXY": "a"}
    assert "hunter2" not in deployment(environment=extras).model_dump_json()
    assert "hunter2" not in settings(environment=extras).model_dump_json()
    assert deployment(environment=extras).environment.secret_names == ("HEADERS", "HTTPS_PROXY")


def test_a_lone_name_and_empty_keys_read_as_people_mean_them():
    typed = parse_settings({"ollama_models": " qwen3:8b ", "ollama_version": None})
    assert typed == settings()


@pytest.mark.parametrize("unset", [None, ""])
def test_an_empty_value_does_not_contradict_its_other_spelling(unset):
    expected = settings(keep_alive="2h")
    assert settings(keep_alive=unset, environment={"OLLAMA_KEEP_ALIVE": "2h"}) == expected
    assert settings(keep_alive="2h", environment={"OLLAMA_KEEP_ALIVE": unset}) == expected


@pytest.mark.parametrize(
    "variables", [{"environment": []}, {"environment": {"OLLAMA_DEBUG": None}}]
)
def test_other_ways_to_ask_for_the_default(variables):
    assert settings(**variables) == settings()


def test_uninstall_needs_no_models():
    assert parse_settings({"ollama_remove_models": "yes"}, needs_models=False).remove_models


@pytest.mark.parametrize(
    ("given", "pattern"),
    [(None, None), ("gpu:!old", "gpu:!old"), (["a", "b[0:2]"], "a,b[0:2]"), ("[a, b]", "a,b")],
)
def test_the_target_is_one_pattern(given, pattern):
    assert settings(target=given).target == pattern


@pytest.mark.parametrize(
    "size",
    [0, 2, -1, 2.0, 2.5, True, "2", " 3 ", "25%", "0%", "150%", "25 %",
     "two", "2.5", "12.5%", "%", "2k", "all", "auto", float("inf"), {"hosts": 2}],
)  # fmt: skip
def test_serial_is_read_as_ansible_reads_it(size):
    try:
        expected = pct_to_int(size, 8)
    except (TypeError, ValueError, OverflowError):
        with pytest.raises(BadInputError, match=r"ollama_serial: .* is not a number of hosts"):
            settings(serial=[1, size])
    else:
        assert pct_to_int(settings(serial=size).serial, 8) == expected


@pytest.mark.parametrize(
    ("given", "serial"),
    [
        (None, 0),
        ([], 0),
        ([1, "50%"], [1, "50%"]),
        ("1,50%", [1, "50%"]),
        ("[1, 50%]", [1, "50%"]),
        ('["1", "50%"]', [1, "50%"]),
    ],
)
def test_serial_takes_a_list_in_yaml_and_after_e(given, serial):
    assert settings(serial=given).serial == serial
