import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.gateway.membership import (
    FleetHost,
    choose_members,
    relay_address,
    relay_addresses,
    shared_settings,
    still_behind,
)
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.settings import Settings
from ollama_deploy.ssh.login import Login

KEYS = {"ollama_gateway_keys": {"laptop": "0123456789abcdef-laptop"}}


def host(name, gateway="gw", address=None, **fields):
    login = {"name": name, "host": address or f"{name}.example"}
    return FleetHost(**{"name": name, "gateway": gateway, "serves": True, "login": login} | fields)


def member(name, address="192.0.2.1", version="0.24.0"):
    return Member(host=name, address=address, port=11443, version=version, models=())


def answer(found, address):
    return {"member": found.model_dump(), "address": address, "port": 11443}


def test_a_setting_may_be_given_to_the_gateway_or_to_any_host_behind_it():
    hosts = [
        host("gw", None, serves=False, variables={"ollama_gateway_port": 8443}),
        host("a", variables=KEYS),
        host("b", variables={"ollama_allow_from": ["192.0.2.0/24"], "ollama_gateway_keys": {}}),
        host("other", "gw2", variables={"ollama_gateway_port": 9443}),
    ]

    settings = shared_settings("gw", hosts)

    assert (settings.gateway_port, list(settings.gateway_keys)) == (8443, ["laptop"])
    assert settings.gateway_allow_from == ("192.0.2.0/24",)


def test_hosts_with_different_keys_are_named_and_the_keys_are_not():
    other = {"ollama_gateway_keys": {"laptop": "0123456789abcdef-other"}}

    with pytest.raises(BadInputError, match="keys differs between a and b") as refusal:
        shared_settings("gw", [host("a", variables=KEYS), host("b", variables=other)])

    assert "0123456789" not in str(refusal.value)


def test_a_stored_host_stays_until_the_inventory_takes_it_away():
    stored = [member(name) for name in ("stays", "removed", "moved", "private")]
    hosts = [host("stays", serves=False), host("moved", "gw2"), host("private", None)]

    assert [kept.host for kept in still_behind("gw", stored, hosts)] == ["stays"]


def test_a_host_outside_the_run_is_sought_where_it_was_and_where_the_inventory_has_it():
    hosts = [
        host("gw"),
        host("edited", address="192.0.2.9"),
        host("in_run", address="192.0.2.8", joined=member("in_run", "192.0.2.7")),
        host("new", variables={"ollama_relay_address": "192.0.2.6", "ollama_relay_port": 9000}),
        host("web", serves=False),
        host("unedited", address="your-vm.invalid"),
    ]

    assert relay_addresses("gw", [member("edited"), member("in_run")], hosts) == {
        "gw": (["127.0.0.1"], 11443),
        "edited": (["192.0.2.1", "192.0.2.9"], 11443),
        "in_run": (["192.0.2.7"], 11443),
        "new": (["192.0.2.6"], 9000),
    }


@pytest.mark.parametrize(
    "login",
    [
        Login("a", connection="local"),
        Login("a", host="127.0.0.1", port=2222),
        Login("a", host="localhost"),
    ],
)
def test_an_address_that_only_the_controller_can_use_is_refused(login):
    with pytest.raises(BadInputError, match="Set ollama_relay_address for a"):
        relay_address("gw", login, Settings())

    assert relay_address("gw", login, Settings(relay_address="192.0.2.4")) == "192.0.2.4"


def test_a_silent_host_keeps_its_place_and_a_live_one_speaks_for_itself():
    stored = [member("dead"), member("upgraded"), member("uninstalled")]
    answers = {
        "dead": {"error": "timed out"},
        "never_deployed": {"error": "refused"},
        "upgraded": answer(member("upgraded", version="0.40.16"), "192.0.2.2"),
    }

    assert choose_members(stored, answers, leaving=["uninstalled"]) == (
        member("dead"),
        member("upgraded", "192.0.2.2", "0.40.16"),
    )


def test_a_relay_cannot_speak_for_another_host_or_name_another_address():
    answers = {"a": answer(member("b", "198.51.100.1"), "192.0.2.2")}

    assert choose_members([member("b")], answers) == (member("a", "192.0.2.2"), member("b"))
