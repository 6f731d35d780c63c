"""The gateway's variables. Every key here is made up."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from pydantic import ValidationError

from ollama_deploy import playbook
from ollama_deploy.errors import BadInputError, DeployError
from ollama_deploy.inventory.settings import GATEWAY_VARIABLES, Settings, parse_settings
from tests.unit.deploy.builders import deployment, hand_set, settings, survey

KEY, OTHER = "hunter2hunter2hunter2", "hunter2/+,=#:'\"\\hunter2=="
RANDOM = "9f8e7d6c5b4a39281706hunter2"
GATEWAY = {"gateway_host": "gw", "gateway_keys": {"laptop": KEY}}


def behind(**variables):
    return settings(**GATEWAY | variables)


@pytest.mark.parametrize(
    "given",
    [
        {"laptop": KEY, "ci": OTHER},
        {"laptop": f"\ufeff{KEY}\r\n", " ci": f"{OTHER}\n"},
        json.dumps({"laptop": KEY, "ci": OTHER}),
        f"laptop={KEY},ci={OTHER}",
        f"laptop={KEY}, ci={OTHER}",
        f"laptop={KEY}\r\nci={OTHER}\r\n",
        f"# clients\nlaptop: {KEY}\nci: {OTHER}\n",
        [{"laptop": KEY}, {"ci": OTHER}],
        [{"name": "laptop", "key": KEY}, f"ci={OTHER}"],
    ],
)
def test_keys_as_people_give_them(given):
    assert behind(gateway_keys=given).gateway_keys == {"laptop": KEY, "ci": OTHER}


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ({7: 1234567890123456}, {"7": "1234567890123456"}),
        ("{ci: 0123456701234567}", {"ci": "0123456701234567"}),
        ({"changed": KEY}, {"changed": KEY}),
        ({"k8s-node1-gpu2-openWebUI": KEY}, {"k8s-node1-gpu2-openWebUI": KEY}),
        ({"ci@example.com": "k" * 512}, {"ci@example.com": "k" * 512}),
    ],
)
def test_unusual_names_and_keys(given, read):
    assert behind(gateway_keys=given).gateway_keys == read


@pytest.mark.parametrize("variable", ["gateway_keys", "gateway_admin_keys"])
@pytest.mark.parametrize(
    ("given", "message"),
    [
        (KEY, "needs the name of its client.*openssl rand"),
        (f"{KEY}==", "needs the name of its client"),
        ([KEY, OTHER], "needs the name of its client"),
        (1234567890123456, "needs the name of its client"),
        (f"{{ci: {KEY}", "needs the name of its client"),
        ("[" * 600 + KEY, "needs the name of its client"),
        ({KEY: "ci"}, "key of entry 1 is too short"),
        ({KEY: None}, "key of entry 1 is empty"),
        ({RANDOM: "build-server-production"}, "name of entry 1 looks like a key"),
        ({f"ci:{KEY}": None}, "name of entry 1 cannot be used"),
        ({"c i": KEY}, "name of entry 1 cannot be used"),
        ({"ci\nadmin": KEY}, "name of entry 1 cannot be used"),
        ({"#ci": KEY}, "name of entry 1 cannot be used"),
        ({"c" * 65: KEY}, "name of entry 1 cannot be used"),
        ({"ci": "hunter2hunter2!"}, "'ci' is too short.*at least 16.*openssl rand"),
        ({"ci": KEY * 25}, "'ci' is too long"),
        ({"ci": f"Bearer {KEY}"}, "'ci' has a space"),
        ({"ci": f"{KEY}\n{KEY}"}, "'ci' has a space, a line break"),
        ({"ci": f"{KEY}é"}, "outside ASCII"),
        ({"ci": [KEY]}, "'ci' is not text"),
        ({"ci": 1234567890123456.5}, "'ci' is not text"),
        ({"ci": "$ANSIBLE_VAULT;1.1;AES256\n6162"}, "still encrypted"),
        ([{"ci": KEY}, {"ci": OTHER}], "'ci' is used twice"),
        ({"ci": OTHER, "webui": OTHER}, "'webui' in .* is also that of 'ci'"),
        ({"ci": "hunter2-hunter-two", "hunter2-hunter-two": OTHER}, "also a client's name"),
        ({f"c{n}": f"{KEY}{n}" for n in range(1001)}, "over 1,000 keys"),
        (KEY * 100_000, "too long for 1,000 keys"),
        ({"changed": False, "stdout": KEY}, "the result of a task"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_a_refusal_of_keys_repeats_none(variable, given, message):
    with pytest.raises(BadInputError, match=message) as refusal:
        behind(**{variable: given})
    assert f"ollama_{variable}" in str(refusal.value)
    assert "hunter2" not in f"{refusal.value} {refusal.value.__context__}"
    assert "123456" not in str(refusal.value)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"gateway_keys": {}}, "ollama_gateway_keys is empty"),
        ({"gateway_admin_keys": {"ops": KEY}}, "'ops' in ollama_gateway_admin_keys is also that"),
        ({"gateway_admin_keys": {"laptop": OTHER}}, "is in ollama_gateway_admin_keys too"),
        ({"gateway_host": True}, "not the name of one host"),
        ({"gateway_host": ["a", "b"]}, "not the name of one host"),
        ({"gateway_host": "a,b"}, "not the name of one host"),
        ({"gateway_name": f"https://llm.example/k/{KEY}"}, "has a path or a login"),
        ({"gateway_name": f"https://ci:{KEY}@llm.example"}, "has a path or a login"),
        ({"gateway_name": "http://llm.example"}, "only HTTPS"),
        ({"gateway_name": "llm.example:8443"}, "Set ollama_gateway_port: 8443"),
        ({"relay_address": "[2001:db8::1]:22"}, "Set ollama_relay_port: 22"),
        ({"gateway_name": "llm.example:0"}, "is not a port"),
        ({"gateway_name": "0.0.0.0"}, "not an address that another machine"),
        ({"relay_address": "fe80::1%eth0"}, "not an address that another machine"),
        *(
            ({"gateway_name": name}, "is not a host name")
            for name in (
                "*.example",
                "a b",
                "a..b",
                "-a",
                "192.0.2",
                "192.0.2.256",
                "a" * 64,
                "é é",
            )
        ),
        *(({"gateway_port": port}, "is not a port") for port in (0, 65536, "8k", True, 1.5, -1)),
        ({"gateway_port": 11443}, "are both 11443"),
        ({"gateway_port": 11434}, "Ollama's own port"),
        ({"host": "localhost:11443"}, "ollama_relay_port is 11443, which is Ollama's own"),
        ({"host": "0.0.0.0", "allow_from": "192.0.2.0/24"}, "around the gateway"),
        ({"environment": {"OLLAMA_HOST": "192.0.2.1"}}, "around the gateway"),
        ({"gateway_certificate_key": "key.pem"}, "but not ollama_gateway_certificate"),
        ({"gateway_certificate_key": f"-----BEGIN PRIVATE KEY----- {KEY}"}, "a file's contents"),
        ({"gateway_host": None}, "ollama_gateway_keys would have no effect.*host: false"),
        ({"gateway_key": KEY}, "Did you mean 'ollama_gateway_keys'"),
    ],
)
def test_refusals(variables, message):
    with pytest.raises(BadInputError, match=message) as refusal:
        behind(**variables)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("variable", ["gateway_name", "relay_address"])
@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" https://LLM.Example.com./ ", "llm.example.com"),
        ("gpu_1", "gpu_1"),
        ("Straße.example", "xn--strae-oqa.example"),
        ("[2001:DB8::0:1]", "2001:db8::1"),
        ("2001:db8::8443", "2001:db8::8443"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("192.0.2.7:PORT", "192.0.2.7"),
        ("https://[2001:db8::1]:PORT/", "2001:db8::1"),
    ],
)
def test_a_name_as_people_type_it(variable, typed, name):
    typed = typed.replace("PORT", "8443" if variable == "gateway_name" else "11443")
    assert getattr(behind(gateway_port="8443", **{variable: typed}), variable) == name


def test_admin_keys_alone_are_enough():
    assert behind(gateway_keys=None, gateway_admin_keys={"ops": KEY}).gateway_host == "gw"


@pytest.mark.parametrize("name", GATEWAY)
def test_status_and_uninstall_need_neither_keys_nor_the_host(name):
    read = parse_settings({f"ollama_{name}": GATEWAY[name]}, needs_models=False)
    assert getattr(read, name) == GATEWAY[name]


@pytest.mark.parametrize("off", [False, "false", "", "off"])
def test_the_gateway_is_turned_off_with_one_variable(off):
    assert (behind(gateway_host=off).gateway_host, behind(gateway_host=off).notes) == (None, ())
    opened = behind(gateway_host=off, allow_from="192.0.2.0/24")
    assert opened.allow_from == ("192.0.2.0/24",)
    assert "with no key" in opened.notes[0]


@pytest.mark.parametrize("host", [None, "127.0.0.1"])
def test_allow_from_moves_to_the_gateway_and_ollama_stays_on_loopback(host):
    variables = GATEWAY | {"allow_from": "192.0.2.0/24", "host": host}
    read, planned = settings(**variables), deployment(**variables)
    assert (read.allow_from, read.gateway_allow_from) == ((), ("192.0.2.0/24",))
    assert (str(planned.bind), planned.service.firewall) == ("127.0.0.1:11434", False)


@pytest.mark.parametrize(
    ("by_hand", "message"),
    [("0.0.0.0:8080", "set ollama_host: 127.0.0.1:8080"), ("localhost:11443", "Ollama's own port")],
)
def test_a_bind_set_by_hand_is_refused_with_advice_that_works(by_hand, message):
    host = survey(assignments=hand_set(OLLAMA_HOST=by_hand))
    with pytest.raises(DeployError, match=message) as refusal:
        deployment(host, **GATEWAY, allow_from="192.0.2.0/24")
    assert "ollama_allow_from" not in str(refusal.value)
    assert str(deployment(host, **GATEWAY, host="127.0.0.1:8080").bind) == "127.0.0.1:8080"


def test_the_variables_of_a_whole_gateway():
    endings = "host keys admin_keys name port ca_dir certificate certificate_key"
    assert {"ollama_allow_from", *(f"ollama_gateway_{e}" for e in endings.split())} == (
        GATEWAY_VARIABLES
    )


def test_no_key_is_in_a_result_a_repr_or_pydantics_error():
    given = GATEWAY | {"gateway_admin_keys": {"ops": OTHER}}
    checked = playbook.check_settings({f"ollama_{k}": v for k, v in given.items()}, False)
    with pytest.raises(ValidationError) as error:
        Settings(gateway_keys=[KEY])
    assert checked["gateway_host"] == "gw"
    for shown in (checked, settings(**given), deployment(**given).model_dump(), error.value):
        assert "hunter2" not in f"{shown} {shown!r}"


INVENTORY = """
all:
  vars:
    ollama_gateway_host: gw
    ollama_gateway_keys:
      webui: hunter2-in-plain-text
      laptop: "{{ lookup('file', 'laptop.key', rstrip=false) }}"
      ci: !vault "VAULTED"
  hosts:
    good:
    same: {ollama_gateway_admin_keys: {ops: hunter2-in-the-vault}}
    braces: {ollama_gateway_admin_keys: {ops: "hunter2{%hunter2{{hunter2"}}
    undefined: {ollama_gateway_admin_keys: {ops: "{{ nowhere }}", ops2: hunter2-on-that-line}}
    beside: {ollama_gateway_admin_keys: {ops: hunter2-beside-it}, ollama_keep_alive: "{{ nope }}"}
"""
PLAY = """
- hosts: all
  gather_facts: false
  tasks: [ollama_deploy.core.ollama_answer: {needs_models: false}]
"""


def test_ansible_reads_a_vaulted_key_and_prints_none(tmp_path):
    """The task only checks variables, and connects to no host."""
    vaulted = VaultLib().encrypt("hunter2-in-the-vault\n", VaultSecret(b"password")).decode()
    (tmp_path / "hosts.yml").write_text(INVENTORY.replace('"VAULTED"', json.dumps(vaulted)))
    (tmp_path / "play.yml").write_text(PLAY)
    (tmp_path / "laptop.key").write_text(f"{KEY}\n")
    (tmp_path / "password").write_text("password")
    command = [sys.executable, "-m", "ansible.cli.playbook", "-vvv", "-i", tmp_path / "hosts.yml"]
    command += [tmp_path / "play.yml", "--vault-password-file", tmp_path / "password"]
    ran = subprocess.run(
        command, cwd=Path(__file__).parents[3], input="", capture_output=True, text=True
    )
    output = " ".join(f"{ran.stdout} {ran.stderr}".split())
    assert "hunter2" not in output
    assert "ok: [good]" in output
    assert "is also that of 'ci'" in output
    assert "put `!unsafe` before it" in output
    assert "a variable that is not defined" in output
    assert "ollama_keep_alive cannot be read: 'nope' is undefined" in output
