"""A gateway's part of a run, against a SIMULATED host that stores what it is sent."""

import json

import pytest

from ollama_deploy import gateway_steps
from ollama_deploy.gateway import verdict
from ollama_deploy.gateway.roster import Member
from tests.unit.deploy.builders import UBUNTU


class SimulatedGatewayHost:
    def __init__(self, authority):
        self.variables = {
            "ollama_gateway_keys": {"laptop": "0123456789abcdef-laptop"},
            "ollama_gateway_ca_dir": str(authority),
        }
        self.stored, self.alive, self.overtaken = None, {"a", "b"}, 0
        self.is_active, self.obstacle = True, None

    def __call__(self, step, options):
        if step == "inspect":
            found = {"installed": bool(self.stored), "stored": self.stored, "system": UBUNTU}
            found |= {"generation": "", "has_ipv6": False, "port_holders": []}
            found |= {"active": self.is_active, "obstacle": self.obstacle}
            answers = {m["host"]: self.answer(m) for m in options.get("members", ())}
            return {"proxy": found | {"members": answers}}
        if self.overtaken:
            self.overtaken -= 1
            return {"stale": True}
        self.stored = json.loads(options["files"]["roster.json"]) if step == "set_up" else None
        return {"actions": [], "notes": [], "diff": []}

    def answer(self, asked):
        if asked["host"] not in self.alive:
            return {"error": "no route"}
        where = {"address": asked["addresses"][0], "port": asked["port"]}
        member = Member(host=asked["host"], version="0.24.0", models=(), **where)
        return {"member": member.model_dump(), "health": 200, **where}

    def run(self, step="update", in_run="ab", **changes):
        def listed(name):
            login = {"name": name, "host": f"{name}.example"}
            variables = self.variables | {"ollama_relay_address": f"{name}.private.example"}
            known = {"name": name, "gateway": "gw", "serves": True, "login": login}
            return known | {"variables": variables, "ollama_port": 11434 * (name in in_run) or None}

        request = {"step": step, "host": "gw", "login": {"name": "gw", "host": "gw.example"}}
        request |= {"inventory": [listed("a"), listed("b")], "batch": list(in_run), "folders": []}
        request |= {"decrypt": None, "check_mode": False, "changes": True, "verifies": False}
        request |= {"is_member": True, "is_last_batch": True}
        return gateway_steps.on_gateway(self, request | changes)

    @property
    def members(self):
        return [member["host"] for member in self.stored["members"]]


@pytest.fixture
def gateway(tmp_path):
    host = SimulatedGatewayHost(tmp_path / "authority")
    assert host.run()["refusal"] is None
    return host


def test_a_silent_host_keeps_its_place_and_fails_only_a_run_that_has_it(gateway):
    gateway.alive = {"a"}
    assert gateway.run(in_run="a")["refusals"] == {}
    assert list(gateway.run()["refusals"]) == ["b"]
    assert gateway.members == ["a", "b"]


def test_a_run_that_another_overtakes_starts_again_but_not_for_ever(gateway):
    gateway.overtaken = 2
    assert (gateway.run()["refusal"], gateway.overtaken) == (None, 0)
    gateway.overtaken = 99
    assert "Other runs keep changing it" in gateway.run()["refusal"]


def test_another_authority_is_refused_and_not_even_made(gateway, tmp_path):
    gateway.variables["ollama_gateway_ca_dir"] = str(tmp_path / "empty")
    for step in ("review", "update"):
        assert "would cut off every client" in gateway.run(step)["refusal"]
    assert not (tmp_path / "empty").exists()


def test_verification_fails_on_a_stopped_gateway_even_if_it_is_closed_to_the_controller(gateway):
    gateway.variables["ollama_allow_from"], gateway.is_active = "192.0.2.0/24", False
    assert "It is not running" in gateway.run(changes=False)["refusal"]


def test_what_is_in_its_way_is_refused_before_any_host_is_changed(gateway):
    gateway.obstacle = "It is masked."
    assert gateway.run("review")["refusal"] == "The gateway on gw: It is masked."


def test_a_relaunched_gateway_names_a_host_that_it_cannot_find(gateway, monkeypatch):
    monkeypatch.setattr(verdict, "verify_from_outside", lambda *_, **__: verdict.NOT_VERIFIED)
    gateway.stored, gateway.alive = None, {"a"}
    assert "b is not behind the gateway" in gateway.run(in_run="", verifies=True)["report"]


def test_the_gateway_goes_only_with_its_last_host(gateway):
    assert "stays, for b" in gateway.run("leave", leaving=["a"])["report"]
    assert gateway.members == ["b"]
    gateway.run("leave", leaving=["b"])
    assert gateway.stored is None


def test_a_removal_names_the_authoritys_folder_only_if_it_is_there(gateway, tmp_path):
    def report():
        return "".join(gateway.run("leave", leaving=[])["report"].split())

    stored = gateway.stored
    assert str(tmp_path / "authority") in report()
    gateway.stored, gateway.variables["ollama_gateway_ca_dir"] = stored, str(tmp_path / "unused")
    assert "onthecontrollerstays" in report()


def test_the_controller_tries_only_addresses_that_the_run_logged_in_to(gateway, monkeypatch):
    tried = {}

    def visit(_roster, addresses, **_options):
        tried.update(addresses)
        return verdict.NOT_VERIFIED

    monkeypatch.setattr(verdict, "verify_from_outside", visit)
    gateway.run(in_run="a", verifies=True)
    assert tried == {"gw": "gw.example", "a": "a.example"}
