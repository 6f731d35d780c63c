"""Every kind of roster and address, as the real HAProxy loads it."""

import socket
import threading
from contextlib import suppress

import pytest

from ollama_deploy.gateway.front import render_gateway
from ollama_deploy.gateway.roster import Member, Roster
from tests.lab.waiting import until
from tests.proxy.running_gateway import KEYS, RunningGateway
from tests.proxy.simulated_relay import served


@pytest.fixture
def gateway():
    with RunningGateway() as gateway:
        yield gateway


def test_a_roster_with_no_members_serves_nothing(gateway):
    assert gateway.start().complaints() == ""
    assert gateway.seen("GET /api/tags") == {"models": []}
    assert gateway.call("POST /api/chat", {"model": "m"}).status == 404
    assert gateway.call("GET /api/version").status == 503


def test_64_models_on_20_hosts_load_whatever_their_names(gateway):
    names = ["a/b:1", "a_b:1", *(f"hf.co/user/model-{number}:Q4_K_M" for number in range(62))]
    hosts = ["none", "a b", "a_b", "2001:db8::1", "é$'\"#", *map(str, range(15))]
    models = [served(name) for name in names]
    members = [
        Member(host=host, address="127.0.0.1", port=1, version="0.24.0", models=models)
        for host in hosts
    ]
    networks = [f"192.0.2.{number}/32" for number in range(100)]
    gateway.write(roster={"members": members, "allow_from": networks}, bind_address=None)
    assert gateway.complaints() == ""


def test_only_the_map_depends_on_the_keys_and_it_holds_none(gateway):
    roster = Roster(name="gateway.example", port=443, authority="")
    some = render_gateway(roster, gateway.credentials, KEYS, {})
    other = render_gateway(roster.replace(admins=("ci",)), gateway.credentials, {}, KEYS)
    assert [name for name in some if some[name] != other[name]] == ["keys.map"]
    assert not [key for key in KEYS.values() if key in "".join(some.values())]


def test_ipv6_is_bound_only_where_there_is_any(gateway):
    for has_ipv6 in (True, False):
        gateway.write(bind_address=None, has_ipv6=has_ipv6)
        assert ("bind ipv6@" in (gateway.folder / "haproxy.cfg").read_text()) == has_ipv6


def test_an_address_that_is_not_allowed_is_turned_away_before_tls(gateway):
    # Loopback is always allowed, so here its range is cut to one address.
    gateway.start(roster={"allow_from": ["127.0.0.2/32"]}, edits={"127.0.0.0/8": "127.0.0.1"})
    for address in ("127.0.0.1", "127.0.0.2"):
        connection = gateway.connect(source_address=(address, 0))
        assert gateway.call("GET /", connection=connection).status == 200
    with pytest.raises(OSError, match=r"EOF|reset"):
        gateway.connect(source_address=("127.0.0.3", 0)).connect()


def test_a_member_is_reached_by_ipv6_by_a_local_name_and_by_a_name_that_has_moved(gateway):
    gateway.add("six", served("six:latest"), address="::1")
    for host, address in {"local": "127.0.0.1", "moved": "127.0.0.2"}.items():
        relay = gateway.add(host, served(f"{host}:latest"), address=address)
        relay.member = relay.member.replace(address="localhost")
    resolver = simulated_dns(gateway, "127.0.0.2")
    gateway.start(edits={"parse-resolv-conf": f"nameserver simulated {resolver}"})
    assert [gateway.chat(host) for host in ("six", "local")] == ["six", "local"]
    until(lambda: gateway.call("POST /api/chat", {"model": "moved"}).status == 200)


def simulated_dns(gateway, address):
    """Where a server listens that gives this address for every name."""
    server = gateway.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    server.bind(("127.0.0.1", 0))
    record = bytes.fromhex("c00c 0001 0001 00000001 0004") + socket.inet_aton(address)

    def answer():
        with suppress(OSError):
            while True:
                query, asker = server.recvfrom(512)
                question = query[12 : query.index(0, 12) + 5]
                header = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000")
                server.sendto(header + question + record, asker)

    threading.Thread(target=answer, daemon=True).start()
    return f"127.0.0.1:{server.getsockname()[1]}"
