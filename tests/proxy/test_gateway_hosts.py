"""Slots, queues, health and reloads, through the real HAProxy and simulated relays."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ollama_deploy.gateway.refusals import MAX_QUEUE, REFUSALS
from tests.proxy.running_gateway import ADMIN_KEY, KEYS, RunningGateway, until
from tests.proxy.simulated_relay import served

POOL = "m:latest"
QUICKLY = {
    f"queue ge {MAX_QUEUE}": "queue ge 2",
    "inter 3s fastinter 1s downinter 1s fall 4": "inter 1s fastinter 50ms fall 4",
    "backup check inter 1s": "backup check inter 100ms",
}


@pytest.fixture(scope="module")
def running():
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL), served("wide:latest", slots=100))
        gateway.add("b", served(POOL, context=9999), served("wide:latest", slots=100))
        yield gateway.start(edits=QUICKLY)


@pytest.fixture
def gateway(running):
    running.await_state(a="UP", b="UP")
    yield running
    release(running)
    until(lambda: running.figure(POOL, "BACKEND", "scur") == "0")
    for relay in running.relays.values():
        relay.health = 200
        relay.release.clear()


def release(gateway):
    for relay in gateway.relays.values():
        relay.release.set()


def set_health(gateway, **statuses):
    for host, status in statuses.items():
        gateway.relays[host].health = status
    states = {200: "UP", 404: "NOLB", 503: "DOWN", None: "NOLB"}
    gateway.await_state(**{host: states[status] for host, status in statuses.items()})


def await_queue(gateway, length):
    until(lambda: gateway.figure(POOL, "BACKEND", "qcur") == str(length))


def outcome(connection):
    try:
        return str(connection.getresponse().status)
    except ConnectionError:
        return "closed"


def test_requests_beyond_the_slots_wait_in_a_bounded_queue(gateway):
    streams = [gateway.stream("m") for _ in range(2)]
    assert {stream.host for stream in streams} == {"a", "b"}
    waiting = [gateway.hold("m") for _ in range(2)]
    await_queue(gateway, 2)
    assert REFUSALS["queue_full"][1] in gateway.call("POST /api/chat", {"model": "m"}).text
    assert gateway.seen("POST /api/show", {"model": "m"})["host"] == "a"
    release(gateway)
    for response in (*streams, *(connection.getresponse() for connection in waiting)):
        assert response.read().endswith(b"done\n")


def test_a_client_that_hangs_up_leaves_the_queue_and_stops_its_generation(gateway):
    relays = gateway.relays.values()
    before = sum(len(relay.hung_up) for relay in relays)
    generating = [gateway.hold("m", how) for how in ("silently", "after a line")]
    until(lambda: gateway.figure(POOL, "BACKEND", "scur") == "2")
    generating[1].sock.recv(9999)
    queued = gateway.hold("m")
    await_queue(gateway, 1)
    queued.close()
    await_queue(gateway, 0)
    for connection in generating:
        connection.close()
    until(lambda: sum(len(relay.hung_up) for relay in relays) == before + 2)


def test_a_client_keeps_its_host_unless_that_means_waiting(gateway):
    first = gateway.chat("m")
    assert {gateway.chat("m") for _ in range(4)} == {first}
    stream = gateway.stream("m")
    assert stream.host == first
    second = gateway.chat("m")
    assert second != first
    release(gateway)
    stream.read()
    assert {gateway.chat("m") for _ in range(4)} == {second}


def test_a_new_client_goes_to_the_least_busy(gateway):
    busy = {gateway.stream("wide").host for _ in range(3)}
    assert len(busy) == 1
    assert gateway.chat("wide", key=KEYS["ci"]) not in busy


def test_connections_to_a_relay_are_used_again(gateway):
    assert len({gateway.seen("GET /api/ps")["port"] for _ in range(5)}) < 5


def test_200_streams_arrive_whole_in_modest_memory(gateway):
    streams = [gateway.stream("wide", key=ADMIN_KEY) for _ in range(200)]
    status = Path(f"/proc/{gateway.worker()}/status").read_text()
    release(gateway)
    assert {stream.read() for stream in streams} == {b"done\n"}
    assert int(status.partition("VmHWM:")[2].split()[0]) < 200 * 1024


@pytest.mark.parametrize("health", [404, None], ids=["stepped out", "too busy to answer"])
def test_a_host_that_is_not_serving_keeps_its_streams_and_gets_no_new_ones(gateway, health):
    stream = gateway.stream("wide")
    set_health(gateway, **{stream.host: health})
    assert stream.host not in {gateway.chat("wide"), gateway.chat("m")}
    assert gateway.seen("POST /api/show", {"model": "m"})["host"] != stream.host
    assert gateway.seen("POST /api/pull", {}, key=ADMIN_KEY)["host"] == "a"
    release(gateway)
    assert stream.read() == b"done\n"


def test_where_none_serves_a_host_that_stepped_out_is_asked(gateway):
    set_health(gateway, a=503, b=404)
    assert gateway.chat("m") == gateway.seen("POST /api/show", {"model": "m"})["host"] == "b"
    assert gateway.call("GET /host/a/api/ps", key=ADMIN_KEY).status == 503


def test_when_all_are_gone_no_request_is_left_waiting(gateway):
    waiting = [gateway.hold("m", "silently") for _ in range(4)]
    await_queue(gateway, 2)
    set_health(gateway, a=503, b=503)
    assert sorted(map(outcome, waiting)) == ["503", "503", "closed", "closed"]
    for path in ("/api/chat", "/api/show"):
        response = gateway.call(f"POST {path}", {"model": "m"})
        assert (response.status, json.loads(response.text)["error"]) == REFUSALS["unavailable"]


def test_a_host_that_falls_silent_loses_its_streams_in_the_end():
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL))
        gateway.start(edits=QUICKLY | {"timeout check 3s": "timeout check 100ms"})
        waiting = gateway.hold("m", "silently")
        until(lambda: gateway.relays["a"].requests)
        gateway.relays["a"].health = None
        assert outcome(waiting) == "closed"


def test_a_silent_generation_outlasts_the_clients_timeouts_but_not_its_own():
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL))
        short = {"client 60s": "client 1s", "server 5619s": "server 1500ms"}
        gateway.start(edits=QUICKLY | short)
        response = gateway.hold("m", "silently").getresponse()
        assert (response.status, json.load(response)["error"]) == REFUSALS["timeout"]


def test_a_reload_loses_nothing_and_uses_no_host_that_is_not_serving():
    with RunningGateway() as gateway, ThreadPoolExecutor() as threads:
        for host, health in {"a": 404, "b": 503, "c": 200, "d": 200}.items():
            gateway.add(host, served(POOL, slots=9)).health = health
        gateway.add("impostor", served(POOL), identity="c")
        gateway.add("refusing", served(POOL)).stop()
        gateway.start()
        stream, idle, has_ended = gateway.stream("m"), gateway.connect(), threading.Event()
        gateway.chat("m", connection=idle)

        def keep_asking(key):
            hosts = set()
            while not has_ended.is_set():
                hosts.add(gateway.chat("m", key=key))
            return hosts

        clients = [threads.submit(keep_asking, key) for key in KEYS.values()]
        try:
            old = gateway.reload()
            assert gateway.chat("m") in "cd"
            assert gateway.chat("m", connection=idle) in "cd"
        finally:
            has_ended.set()
        assert set().union(*(client.result() for client in clients)) <= {"c", "d"}
        release(gateway)
        assert stream.read() == b"done\n"
        stream.close()
        idle.close()
        until(lambda: not Path(f"/proc/{old}").exists())
