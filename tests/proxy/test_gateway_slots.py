"""Slots, queues and a client's own host, through the real HAProxy and simulated relays."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ollama_deploy.gateway.refusals import MAX_QUEUE, REFUSALS
from tests.lab.waiting import until
from tests.proxy.running_gateway import KEYS, STEADY, RunningGateway
from tests.proxy.simulated_relay import served

POOL = "m:latest"


@pytest.fixture(scope="module")
def running():
    with RunningGateway() as gateway:
        for host in "ab":
            gateway.add(host, served(POOL), served("wide:latest", slots=100))
        yield gateway.start(edits=STEADY | {f"queue ge {MAX_QUEUE}": "queue ge 2"})


@pytest.fixture
def gateway(running):
    yield running
    running.settle()


def test_requests_beyond_the_slots_wait_in_a_bounded_queue(gateway):
    streams = [gateway.stream("m") for _ in range(2)]
    assert {stream.host for stream in streams} == {"a", "b"}
    waiting = [gateway.hold("m") for _ in range(2)]
    gateway.await_queue(POOL, 2)
    assert REFUSALS["queue_full"][1] in gateway.call("POST /api/chat", {"model": "m"}).text
    assert gateway.seen("POST /api/show", {"model": "m"})["host"] == "a"
    gateway.release()
    for response in (*streams, *(connection.getresponse() for connection in waiting)):
        assert response.read().endswith(b"done\n")


def test_a_client_that_hangs_up_leaves_the_queue_and_stops_its_generation(gateway):
    relays = gateway.relays.values()
    before = sum(len(relay.hung_up) for relay in relays)
    generating = [gateway.hold("m", how) for how in ("silently", "after a line")]
    until(lambda: gateway.figure(POOL, "BACKEND", "scur") == "2")
    generating[1].sock.recv(9999)
    queued = gateway.hold("m")
    gateway.await_queue(POOL, 1)
    queued.close()
    gateway.await_queue(POOL, 0)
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
    gateway.release()
    stream.read()
    assert {gateway.chat("m") for _ in range(4)} == {second}


def test_a_new_client_goes_to_the_least_busy(gateway):
    busy = {gateway.stream("wide").host for _ in range(3)}
    assert len(busy) == 1
    assert gateway.chat("wide", key=KEYS["ci"]) not in busy


def test_connections_to_a_relay_are_used_again(gateway):
    assert len({gateway.seen("GET /api/ps")["port"] for _ in range(5)}) < 5


def test_200_streams_arrive_whole_in_modest_memory(gateway):
    with ThreadPoolExecutor(8) as threads:
        streams = list(threads.map(gateway.stream, ["wide"] * 200))
    status = Path(f"/proc/{gateway.worker()}/status").read_text()
    gateway.release()
    assert {stream.read() for stream in streams} == {b"done\n"}
    assert int(status.partition("VmHWM:")[2].split()[0]) < 200 * 1024
