"""A relay's configuration, on the real HAProxy. Ollama is simulated."""

import json
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.relay_state import (
    HOLDING,
    LEAVING,
    SERVING,
    UNVERIFIED,
)

from ollama_deploy.gateway import relay as rendering
from ollama_deploy.gateway.authority import open_authority
from ollama_deploy.gateway.roster import Member, MemberModel
from tests.lab.waiting import until
from tests.proxy.running_gateway import HAPROXY, IS_EARLY_2_4
from tests.proxy.running_relay import RunningRelay, answer

MODELS = tuple(
    MemberModel(
        **{"name": f"model-{number}:fit", "tag": "t", "weights": "w", "quant": "Q4_K_M"},
        **{"context": 4096, "slots": 1, "load_seconds": 90_000},
        listing={"details": "%[src] $HOME é" * 100},
    )
    for number in range(64)
)


@pytest.fixture
def unstarted(monkeypatch):
    monkeypatch.setattr(rendering, "RETRY_MS", 50)
    with RunningRelay() as relay:
        yield relay


@pytest.fixture
def relay(unstarted):
    unstarted.write()
    unstarted.start()
    return unstarted


@pytest.mark.parametrize("address", ["127.0.0.1", "192.0.2.1", "2001:db8::1", "gpu.example"])
def test_haproxy_has_no_complaint(unstarted, address):
    unstarted.write(address, MODELS)
    command = [HAPROXY, "-c", "-f", unstarted.folder / "haproxy.cfg"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_it_describes_a_host_of_64_models(unstarted):
    unstarted.write(models=MODELS)
    unstarted.start()
    told = json.loads(unstarted.get("/relay/member")[1])
    assert (told["format"], Member(**told)) == (1, unstarted.member)


def test_only_the_gateways_certificate_is_let_in(relay, tmp_path):
    another = open_authority(tmp_path, may_write=True).gateway_credentials("127.0.0.1")
    relays = relay.authority.relay_credentials("b").server_bundle
    for bundle in (None, another.client_bundle, relays):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            relay.send(link=relay.connect(relay.client_with(bundle))).getresponse()
    assert relay.ollama.paths == []


def test_a_request_of_any_size_arrives_as_one_from_this_host(relay):
    headers = {"Host": "gateway.example", "Origin": "https://webui.example"}
    seen = answer(relay.send(body=bytes(20 << 20), headers=headers))
    assert (seen["size"], seen["headers"]["host"]) == (20 << 20, "localhost")
    assert "origin" not in seen["headers"]


def test_a_clients_hang_up_reaches_ollama_before_its_first_token(relay):
    link = relay.send("/silent")
    until(lambda: relay.ollama.paths)
    link.close()
    assert relay.ollama.was_hung_up_on.wait(30)


@pytest.mark.parametrize(("state", "health"), [(SERVING, 200), (UNVERIFIED, 404), (LEAVING, 503)])
def test_requests_pass_unless_they_are_held(relay, state, health):
    relay.state.set(state)
    assert (relay.health(), answer(relay.send())["size"]) == (health, 2)


def test_a_held_request_outlasts_a_restart_of_ollama_and_a_reload(relay):
    relay.state.set(HOLDING, 60)
    with ThreadPoolExecutor() as pool:
        large = pool.submit(lambda: answer(relay.send(body=bytes(20 << 20))))
        small, gone = relay.send(), relay.send("/abandoned")
        relay.await_knock("hold")
        gone.close()
        relay.ollama.stop()
        until(lambda: not relay.state.reaches_ollama())
        assert (relay.health(), relay.get("/relay/member")[0]) == (404, 200)
        relay.start_ollama()
        relay.write()
        relay.reload()
        later = relay.send()
        relay.await_knock("hold")
        assert (relay.health(), relay.ollama.paths) == (404, [])

        relay.state.set(SERVING)

        assert [answer(small)["size"], answer(later)["size"]] == [2, 2]
        assert large.result()["size"] == 20 << 20
    assert relay.ollama.paths == ["/api/chat"] * 3


def test_a_restarted_relay_still_holds_until_the_time_is_up(relay):
    relay.state.set(HOLDING, 60)
    relay.stop()
    relay.start()
    held = relay.send()
    relay.await_knock("hold")
    relay.state.set(HOLDING, -1)
    assert (answer(held)["size"], relay.health()) == (2, 404)


def test_a_host_that_left_to_reboot_starts_unverified(relay):
    relay.state.set(LEAVING, 60, at_start=UNVERIFIED)
    assert relay.health() == 503
    relay.stop()
    relay.start()
    assert (relay.health(), answer(relay.send())["size"]) == (404, 2)


def test_a_stream_is_not_buffered_and_outlasts_a_reload(relay):
    stream = relay.send("/stream").getresponse()
    assert json.loads(stream.readline())["size"] == 2
    relay.reload()
    relay.ollama.may_finish.set()
    assert json.loads(stream.read()) == {"done": True}


def test_a_connection_from_before_a_reload_obeys_the_new_state(relay):
    answer(link := relay.send())
    relay.reload()
    if IS_EARLY_2_4:
        assert link.sock.recv(1) == b""
        return
    relay.state.set(HOLDING, 60)
    relay.send(link=link)
    relay.await_knock("hold")
    assert len(relay.ollama.paths) == 1
    relay.state.set(SERVING)
    assert answer(link)["size"] == 2


def test_requests_that_meet_a_crash_are_served_once_ollama_is_back(relay):
    relay.ollama.stop()
    first = relay.send()
    until(lambda: relay.health() == 503)
    second = relay.send()
    relay.await_knock("crash")
    relay.start_ollama(relay.ollama.server_port)
    assert [answer(first)["size"], answer(second)["size"], relay.health()] == [2, 2, 200]


def test_an_idle_connection_to_the_ollama_before_a_restart_fails_no_request(relay):
    answer(link := relay.send())
    relay.ollama.stop()
    relay.start_ollama(relay.ollama.server_port)
    until(lambda: relay.health() == 200)
    assert answer(relay.send(link=link))["size"] == 2


def test_nothing_waits_for_ever_for_an_ollama_that_stays_down(unstarted, monkeypatch):
    monkeypatch.setattr(rendering, "CRASH_SECONDS", 0.2)
    unstarted.write()
    unstarted.start()
    unstarted.state.set(HOLDING, 60)
    unstarted.ollama.stop()
    held = unstarted.send()
    unstarted.await_knock("hold")
    unstarted.state.set(UNVERIFIED)
    assert (held.getresponse().status, unstarted.health()) == (503, 503)


def test_a_port_that_is_open_before_ollama_answers_is_not_health(relay):
    """As Docker's proxy holds it, or Ollama itself while it looks for GPUs."""
    relay.ollama.stop()
    until(lambda: relay.health() == 503)
    with socket.create_server(("127.0.0.1", relay.ollama.server_port)) as early:
        for _ in range(2):
            early.accept()[0].close()
        assert relay.health() == 503
