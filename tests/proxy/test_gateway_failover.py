"""Requests that no host has begun to serve, when hosts step out or die under them."""

import json

import pytest

from tests.lab.waiting import until
from tests.proxy.running_gateway import ADMIN_KEY, KEYS, STEADY, RunningGateway, status_of
from tests.proxy.simulated_relay import served

POOL = "m:latest"
COMPRESSED = {"Content-Encoding": "zstd"}


@pytest.fixture
def gateway():
    with RunningGateway() as gateway:
        yield gateway


@pytest.mark.parametrize("is_back", [True, False], ids=["back", "never verified"])
@pytest.mark.parametrize(("hosts", "backend"), [("a", POOL), ("ab", POOL), ("ab", "find")])
def test_a_queue_outlasts_its_hosts_stepping_out(gateway, hosts, backend, is_back):
    relays = [gateway.add(host, served(POOL)) for host in hosts]
    gateway.start()
    headers = {"X-Hold": "silently"} | (COMPRESSED if backend == "find" else {})
    waiting = [
        gateway.send("POST /api/chat", {"model": "m"}, headers=headers)
        for _ in range(len(hosts) + 3)
    ]
    gateway.await_queue(backend, 3)
    for relay in relays:
        relay.health = 404
    gateway.await_state(**dict.fromkeys(hosts, "NOLB"))
    if is_back:
        relays[-1].health = 200
        gateway.await_state(**{hosts[-1]: "UP"})
    gateway.release()
    assert set(map(status_of, waiting)) == {200}


@pytest.mark.parametrize(
    "options", [{}, {"key": ADMIN_KEY, "headers": COMPRESSED}], ids=["its last host", "an admin's"]
)
def test_a_request_for_a_host_that_has_just_died_goes_to_another(gateway, options):
    for host in "ab":
        gateway.add(host, served(POOL))
    gateway.start(edits=STEADY | {"ssl verify": "pool-max-conn 0 ssl verify"})
    first = gateway.chat("m", **options)
    until(lambda: not gateway.is_relaying())
    gateway.relays[first].stop()
    assert gateway.chat("m", **options) != first


@pytest.mark.parametrize("other", [200, 404], ids=["serving", "stepped out"])
def test_so_it_does_when_the_death_is_noticed_meanwhile(gateway, other):
    gateway.add("a", served(POOL))
    gateway.add("b", served(POOL)).health = 404
    gateway.start(edits={"ssl verify": "pool-max-conn 0 ssl verify"})
    assert gateway.chat("m") == "a"
    gateway.relays["b"].health = other
    gateway.await_state(b="UP" if other == 200 else "NOLB")
    gateway.relays["a"].stop()
    assert gateway.chat("m") == "b"


@pytest.mark.parametrize("key", ["laptop", "ci"], ids=["its last host", "a new client"])
def test_and_it_queues_if_the_other_host_is_full(gateway, key):
    for host in "ab":
        gateway.add(host, served(POOL))
    gateway.start(edits={"ssl verify": "pool-max-conn 0 ssl verify"})
    full = gateway.stream("m", key=ADMIN_KEY).host
    gateway.relays[gateway.chat("m")].stop()
    waiting = gateway.hold("m", key=KEYS[key])
    gateway.await_queue(POOL, 1)
    gateway.release()
    assert json.loads(waiting.getresponse().readline())["host"] == full
