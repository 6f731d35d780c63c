"""A gateway's entry and section, from the playbook's simulated report."""

from datetime import UTC, datetime, timedelta

import pytest

from ollama_deploy.report.status import status_lines
from ollama_deploy.ssh.fleet import HostOutcome
from ollama_deploy.status.gateway import gateway_entry
from ollama_deploy.status.gateway_state import GatewayState
from tests.unit.cli.conftest import command
from tests.unit.status.gateways import (
    ABSENT,
    SETTINGS,
    UNREACHABLE,
    URL,
    certificate,
    inspected,
    member,
    seat,
)
from tests.unit.status.test_command import STATUS

__all__ = ["command"]

A, B = member("a"), member("b", seat(context=8192, slots=1), seat("hf.co/x/y:Q4_0"))
REFUSED = {"error": "b.example port 11443: Connection refused"}


def entry(*members, **changes):
    return gateway_entry(GatewayState.model_validate(inspected(*members, **changes)))


def states(found):
    return {host["name"]: host["state"] for host in found["hosts"]}


def test_a_healthy_gateway_has_each_name_with_its_smallest_context_and_its_load():
    load = {"a": {"sessions": 2, "queue": 1}, "b": {"sessions": 1, "queue": 0}}
    servers = {
        "coder:fit": {"servers": load, "sessions": 8, "queue": 4},
        "hf.co_x_y:Q4_0": {"servers": {}, "sessions": 0, "queue": 0},
    }
    found = entry(A, B, proxy={"servers": servers})

    assert (found["health"], found["problems"], found["drift"]) == ("healthy", [], [])
    assert (found["url"], found["running"], found["clients"]) == (URL, True, ["ci", "laptop"])
    left = datetime.fromisoformat(found["certificate_expires"]) - datetime.now(UTC)
    assert round(left / timedelta(1)) == 400
    assert [tuple(model.values()) for model in found["models"]] == [
        ("coder:fit", "Q8_0", 8192, 3, 3, 5, ["a", "b"]),
        ("hf.co/x/y:Q4_0", "Q8_0", 65536, 2, 0, 0, ["b"]),
    ]
    text = " ".join(" ".join(status_lines([], 80, [found])).split())
    for said in (f"Gateway on gw: healthy At {URL}", "Admins: ops Serving: a, b", "8K 3 3 5 a, b"):
        assert said in text


@pytest.mark.parametrize(
    ("answer", "state", "problem"),
    [
        ({"health": 404}, "stepped out", None),
        ({"health": 404, "state": "unverified"}, "unverified", None),
        ({"health": 503}, "dead", "Ollama is not running on b."),
        (REFUSED, "dead", "The gateway cannot reach b: b.example port 11443: Connection refused."),
        ({"address": "192.0.2.9"}, "dead", "The gateway looks for b at b.example, and it is at 1"),
    ],
)
def test_only_a_dead_host_is_a_problem_and_so_is_a_name_that_it_alone_serves(
    answer, state, problem
):
    found = entry(A, B, answers={"b": answer})
    assert (states(found), found["healthy"]) == ({"a": "serving", "b": state}, not problem)
    if problem:
        death, loss = found["problems"]
        assert death.startswith(problem)
        assert loss.startswith("No live host serves hf.co/x/y:Q4_0")


def test_hosts_that_come_go_or_change_are_drift():
    gone, changed = member("gone"), {"member": member("a", seat(context=4096))}
    report = inspected(
        A, gone, answers={"a": changed, "new": REFUSED}, inventory_members=["a", "new"]
    )
    del report["proxy"]["members"]["gone"]
    found = gateway_entry(GatewayState.model_validate(report))

    assert states(found) == {"a": "serving", "gone": "unknown", "new": "not yet joined"}
    assert found["drift"] == ["take up what a serves now", "remove gone", "add new"]
    assert found["healthy"]


def test_one_name_with_two_files_is_a_problem():
    [problem] = entry(A, member("b", seat(weights="sha256:bb", quant="Q4_K_M")))["problems"]
    assert "it is Q8_0 (sha256:aaaaaaaaaaaa) on a, Q4_K_M (sha256:bb) on b." in problem


@pytest.mark.parametrize(
    ("server", "client", "is_own", "said"),
    [
        (31, 31, False, []),
        (29, 31, False, ["Its certificate ends on", "Run site.yml, which renews it"]),
        (-1, 31, True, ["Its certificate ended on", "Renew the file in ollama_gateway_certif"]),
        (31, 29, True, ["Its certificate for the relays ends on", "which renews it"]),
        (None, 31, False, ["Its certificate cannot be read"]),
    ],
)
def test_a_certificate_is_a_problem_for_its_last_30_days(server, client, is_own, said):
    files = {
        "server.pem": certificate(server) if server else "?",
        "client.pem": certificate(client),
    }
    found = entry(A, proxy={"certificates": files}, stored={"has_own_certificate": is_own})
    assert (len(found["problems"]), found["ca_file"] is None) == (bool(said), is_own)
    assert all(words in found["problems"][0] for words in said)


@pytest.mark.parametrize(
    ("wanted", "keys_differ", "drift"),
    [
        ({}, True, ["replace a key"]),
        ({"clients": ["ci", "webui"]}, True, ["revoke the key of laptop", "add the key of webui"]),
        ({"admins": []}, True, ["revoke the admin key of ops"]),
        ({"port": 443}, False, ["change the port from 8443 to 443"]),
        ({"allow_from": ["::1/128"]}, False, ["change the allowed networks from all to ::1/128"]),
        ({"clients": ["laptop", "ci"]}, False, []),
    ],
)
def test_keys_and_settings_that_are_not_the_inventorys(wanted, keys_differ, drift):
    found = entry(A, wanted=SETTINGS | wanted, keys_differ=keys_differ)
    assert (found["drift"], found["healthy"]) == (drift, not drift)


@pytest.mark.parametrize(
    ("report", "health", "running", "url"),
    [
        (inspected(A, proxy={"active": False}), "stopped", False, URL),
        (inspected(A, proxy=ABSENT), "not deployed", False, None),
        (inspected(A, proxy={"stored": None}), "unknown", True, None),
        (UNREACHABLE, "unknown", None, None),
    ],
)
def test_a_gateway_that_does_not_serve(report, health, running, url):
    found = gateway_entry(GatewayState.model_validate(report))
    assert (found["health"], found["running"], found["url"]) == (health, running, url)
    assert (found["healthy"], len(found["problems"])) == (False, 1)
    assert f"Gateway on gw: {health}" in status_lines([], 80, [found])


@pytest.fixture
def fleet(monkeypatch):
    outcomes = []
    monkeypatch.setattr("ollama_deploy.cli.status.run_on_hosts", lambda *_: outcomes)
    return outcomes


def test_each_gateway_is_listed_once_and_decides_the_exit_status(fleet, command):
    healthy = {"status": {"status": STATUS}}
    fleet.append(HostOutcome("alone", healthy))
    assert command("status --json").json["gateways"] == []

    fleet += [HostOutcome(name, healthy | {"gateway": inspected(A, B)}) for name in "ab"]
    result = command("status --json")
    assert (result.status, [gateway["name"] for gateway in result.json["gateways"]]) == (0, ["gw"])

    fleet.append(HostOutcome("c", healthy | {"gateway": UNREACHABLE | {"host": "other"}}))
    result = command("status --json")
    assert (result.status, result.json["healthy"], len(result.json["gateways"])) == (1, False, 2)


def test_a_dead_host_does_not_hide_its_gateway(fleet, command):
    report = inspected(A, B, answers={"b": REFUSED})
    fleet.append(HostOutcome("b", {"gateway": report}, "No SSH connection.", is_unreachable=True))
    assert "  Serving: a\n  Dead: b\n" in command("status").out


def test_a_gateway_that_no_host_has_joined_is_unhealthy():
    found = entry(inventory_members=["a"])
    assert (found["health"], found["drift"]) == ("unhealthy", ["add a"])
    assert "No host is behind it" in found["problems"][0]
