"""Hosts that step out or die, and reloads, through the real HAProxy and simulated relays."""

import json
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ollama_deploy.gateway.refusals import REFUSALS, refusal_table
from tests.lab.waiting import until
from tests.proxy.running_gateway import (
    ADMIN_KEY,
    IS_EARLY_2_4,
    KEYS,
    STEADY,
    RunningGateway,
    haproxy_version,
    status_of,
)
from tests.proxy.simulated_relay import served

POOL = "m:latest"
PATIENCE = "inter 3s fastinter 1s downinter 1s fall 4"
QUICKLY = {PATIENCE: "inter 500ms fastinter 20ms fall 4", "check inter 1s": "check inter 100ms"}
# Later releases close the client's connection instead, and no setting changes that.
CUT_OFF = 502 if haproxy_version() < (2, 8, 10) else None


@pytest.fixture(scope="module")
def running():
    with RunningGateway() as gateway:
        for host in "ab":
            gateway.add(host, served(POOL), served("wide:latest", slots=100))
        yield gateway.start(edits=QUICKLY)


@pytest.fixture
def gateway(running):
    running.await_state(a="UP", b="UP")
    until(lambda: running.figure(POOL, "none", "status") == "NOLB")
    yield running
    running.settle()


def set_health(gateway, **statuses):
    for host, status in statuses.items():
        gateway.relays[host].health = status
    states = {200: "UP", 404: "NOLB", 503: "DOWN", None: "NOLB"}
    gateway.await_state(**{host: states[status] for host, status in statuses.items()})


@pytest.mark.parametrize("health", [404, None], ids=["stepped out", "too busy to answer"])
def test_a_host_that_is_not_serving_keeps_its_streams_and_gets_no_new_ones(gateway, health):
    stream = gateway.stream("wide")
    set_health(gateway, **{stream.host: health})
    assert stream.host not in {gateway.chat("wide"), gateway.chat("m")}
    assert gateway.seen("POST /api/show", {"model": "m"})["host"] != stream.host
    assert gateway.seen("POST /api/pull", {}, key=ADMIN_KEY)["host"] == "a"
    gateway.release()
    assert stream.read() == b"done\n"


def test_where_none_serves_a_host_that_stepped_out_is_asked(gateway):
    set_health(gateway, a=503, b=404)
    assert gateway.chat("m") == gateway.seen("POST /api/show", {"model": "m"})["host"] == "b"
    assert gateway.call("GET /host/a/api/ps", key=ADMIN_KEY).status == 503


def test_when_all_are_gone_no_request_is_left_waiting(gateway):
    waiting = [gateway.hold("m", "silently") for _ in range(6)]
    gateway.await_queue(POOL, 4)
    # Until a host counts as gone, its spare may take from the queue. A full one takes no more.
    set_health(gateway, a=404, b=404)
    gateway.await_queue(POOL, 2)
    set_health(gateway, a=503, b=503)
    assert Counter(map(status_of, waiting)) == {CUT_OFF: 4, 503: 2}
    for path in ("/api/chat", "/api/show"):
        response = gateway.call(f"POST {path}", {"model": "m"})
        assert (response.status, json.loads(response.text)["error"]) == REFUSALS["unavailable"]


def test_a_host_that_falls_silent_loses_its_streams_in_the_end():
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL))
        gateway.start(
            edits=QUICKLY | {"timeout check 3s": "timeout check 100ms", "check 1s": "check 100ms"}
        )
        waiting = gateway.hold("m", "silently")
        until(lambda: gateway.relays["a"].requests)
        gateway.relays["a"].health = None
        assert status_of(waiting) == CUT_OFF


def test_a_host_that_breaks_off_gives_a_502_unless_a_connection_was_in_use_before():
    """Then HAProxy closes the client's, which is HTTP's way to have a request sent again."""
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL))
        gateway.start(edits=STEADY | {"ssl verify": "pool-purge-delay 1h ssl verify"})
        drop = {"body": {"model": "m"}, "headers": {"X-Drop": "1"}}
        for api, path in {"ollama": "/api/chat", "anthropic": "/v1/messages"}.items():
            response = gateway.call(f"POST {path}", **drop)
            assert (response.status, response.text) == (502, refusal_table()[f"{api}.broken"])
        gateway.chat("m", connection=(kept := gateway.connect()))
        assert status_of(gateway.send("POST /api/chat", **drop, connection=kept)) is None
        # Earlier releases go by the client's connection, and later ones by the relay's.
        gateway.chat("m")
        assert status_of(gateway.send("POST /api/chat", **drop)) == CUT_OFF


def test_a_silent_generation_outlasts_the_clients_timeouts_but_not_its_own():
    with RunningGateway() as gateway:
        gateway.add("a", served(POOL))
        gateway.start(edits=STEADY | {"client 60s": "client 2s", "server 5619s": "server 3s"})
        response = gateway.hold("m", "silently").getresponse()
        assert (response.status, json.load(response)["error"]) == REFUSALS["timeout"]


def test_a_gateway_that_is_starved_of_time_cuts_no_stream(gateway):
    stream, worker = gateway.stream("wide"), gateway.worker()
    for _ in range(5):  # more often than any check may fail, and longer than it takes to connect
        os.kill(worker, signal.SIGSTOP)
        time.sleep(0.55)
        os.kill(worker, signal.SIGCONT)
        gateway.chat("wide")
    gateway.release()
    assert stream.read() == b"done\n"


def test_only_headers_must_come_quickly():
    """They may fill a whole buffer before there is a key to check."""

    def slowly(*pieces):
        for piece in pieces:
            time.sleep(1.2)
            yield piece

    with RunningGateway() as gateway:
        gateway.add("a", served(POOL, slots=2))
        gateway.start(edits=STEADY | {"client 60s": "client 2s", "request 5s": "request 1s"})
        paused, stranger = gateway.stream("m"), gateway.enter_context(gateway.connect_raw())
        stranger.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * (1 << 20))
        assert gateway.seen("POST /api/chat", slowly(b'{"model":', b'"m"}'))["host"] == "a"
        assert stranger.recv(12) in {b"HTTP/1.1 408", *[b""] * IS_EARLY_2_4}
        gateway.release()
        assert paused.read() == b"done\n"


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
            if IS_EARLY_2_4:
                assert idle.sock.recv(1) == b""
            else:
                assert gateway.chat("m", connection=idle) in "cd"
        finally:
            has_ended.set()
        assert set().union(*(client.result() for client in clients)) <= {"c", "d"}
        gateway.release()
        assert stream.read() == b"done\n"
        stream.connection.close()
        idle.close()
        until(lambda: not Path(f"/proc/{old}").exists())
