"""Which of a host's addresses its clients are given. Public ones are from documentation ranges."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils.routes import route_facts

from ollama_deploy.clients.address import entrance_notes, entrances
from ollama_deploy.inventory.bind import parse_bind
from ollama_deploy.report.deployment import summary_lines
from tests.unit.deploy.builders import deployment

LAN, HOME_V6, PUBLIC = "192.168.1.0/24", "2001:db8:1::/64", "203.0.113.0/24"
ADDRESSES = [
    {"address": "172.17.0.1", "device": "docker0"},
    {"address": "172.18.0.1", "device": "br-0123456789ab"},
    {"address": "100.64.0.5", "device": "tailscale0", "is_tunnel": True},
    {"address": "172.20.0.5", "device": "eth1"},
    {"address": "192.168.1.5", "device": "br0"},
    {"address": "2001:db8:1::beef", "device": "br0", "expires": True},
    {"address": "fd00:1::5", "device": "br0"},
    {"address": "2001:db8:1::5", "device": "br0"},
]
BY_ROUTER = {"source": "192.168.1.5", "gateway": "192.168.1.1"}
BY_V6_ROUTER = {"source": "2001:db8:1::beef", "gateway": "fe80::1"}


def found(routes, bind="0.0.0.0", addresses=ADDRESSES, **login):
    facts = {
        "addresses": addresses,
        "routes": {net: route for net, route in routes.items() if route},
    }
    login = {"name": "gpu", "host": "192.168.1.5", "ssh_args": "-F /dev/null", **login}
    return entrances(parse_bind(bind), list(routes), facts, login)


@pytest.mark.parametrize(
    ("routes", "host"),
    [
        ({LAN: {"source": "192.168.1.5"}}, "192.168.1.5"),
        ({"192.168.1.20/32": {"source": "192.168.1.5"}}, "192.168.1.5"),
        ({"192.168.7.0/24": BY_ROUTER}, "192.168.1.5"),
        (
            {"172.17.0.0/16": {"source": "172.17.0.1"}, LAN: {"source": "192.168.1.5"}},
            "192.168.1.5",
        ),
        ({"172.17.0.0/16": {"source": "172.17.0.1"}}, "172.17.0.1"),
        ({"172.16.0.0/12": BY_ROUTER}, "172.20.0.5"),
        ({"100.64.0.0/10": BY_ROUTER}, "100.64.0.5"),  # which routes only the peers that it knows
        ({"100.64.0.0/10": BY_ROUTER, LAN: {"source": "192.168.1.5"}}, "192.168.1.5"),
        ({"100.64.0.9/32": {"source": "100.64.0.5"}}, "100.64.0.5"),
        ({HOME_V6: {"source": "2001:db8:1::beef"}}, "[2001:db8:1::5]"),
        ({"2001:db8:2::/64": BY_V6_ROUTER}, "[2001:db8:1::5]"),
        ({HOME_V6: {"source": "2001:db8:1::5"}, LAN: {"source": "192.168.1.5"}}, "192.168.1.5"),
        ({PUBLIC: BY_ROUTER, LAN: {"source": "192.168.1.5"}}, "192.168.1.5"),
    ],
)
def test_the_address_faces_the_allowed_network(routes, host):
    best = found(routes)[0]
    assert (best.url, best.caveat) == (f"http://{host}:11434", None)


def test_other_networks_are_told_their_own_address():
    routes = {"172.17.0.0/16": {"source": "172.17.0.1"}, LAN: BY_ROUTER, "10.0.0.0/8": BY_ROUTER}
    notes = list(entrance_notes(found(routes, "[::]:8080")))
    assert notes == ["From 172.17.0.0/16, use http://172.17.0.1:8080 instead."]


@pytest.mark.parametrize("bind", ["172.20.0.5:81", "[2001:db8:1::5]:81"])
def test_a_server_that_is_bound_to_one_address_has_no_other(bind):
    routes = {LAN: {"source": "192.168.1.5"}, HOME_V6: BY_V6_ROUTER}
    assert [entrance.url for entrance in found(routes, bind)] == [f"http://{bind}"]


@pytest.mark.parametrize(
    "routes",
    [
        {"10.0.0.0/8": None},
        {"127.0.0.0/8": {"source": "127.0.0.1"}},
        {"fe80::/64": {"source": "fe80::5"}},
    ],
)
def test_a_network_that_nothing_faces_gets_no_address(routes):
    assert found(routes) == []


@pytest.mark.parametrize("bind", ["0.0.0.0", "192.168.1.5"])
@pytest.mark.parametrize("host", ["198.51.100.7", "gpu.example"])
def test_behind_nat_the_address_is_the_one_that_ssh_uses(bind, host, tmp_path):
    (tmp_path / "config").write_text(f"Host gpu\n  HostName {host}\n")
    [entrance] = found({PUBLIC: BY_ROUTER}, bind, host="gpu", ssh_args=f"-F {tmp_path}/config")
    assert entrance.url == f"http://{host}:11434"
    assert "must let port 11434 through" in entrance.caveat


@pytest.mark.parametrize("host", ["192.168.1.5", "127.0.0.1", "gpu", "gpu.local"])
def test_behind_nat_an_unknown_public_address_is_not_guessed(host):
    [entrance] = found({PUBLIC: BY_ROUTER}, host=host)
    assert entrance.url == "http://192.168.1.5:11434"
    assert "use the public address that forwards port 11434" in entrance.caveat


def test_a_vm_with_a_public_address_of_its_own_needs_no_caveat():
    route = {"source": "198.51.100.7", "gateway": "198.51.100.1"}
    [entrance] = found({PUBLIC: route}, addresses=[{"address": "198.51.100.7"}, *ADDRESSES])
    assert (entrance.url, entrance.caveat) == ("http://198.51.100.7:11434", None)


def test_the_kernel_is_asked_only_about_allowed_networks():
    assert route_facts([]) == {}
    facts = route_facts(["127.0.0.0/8", "127.0.0.1/32"])
    assert [route["source"] for route in facts["routes"].values()] == ["127.0.0.1"] * 2
    assert "127.0.0.1" not in [own["address"] for own in facts["addresses"]]


def test_the_summary_gives_the_lan_its_address_and_a_private_server_the_tunnel():
    facts = {"addresses": ADDRESSES, "routes": {LAN: {"source": "192.168.1.5"}}}
    opened = summary_lines(deployment(allow_from=[LAN]), None, {"name": "gpu"}, facts)
    private = summary_lines(deployment(host="127.0.0.1:9000"), None, {"name": "gpu"})

    api = "API: {0}, and for OpenAI clients {0}/v1".format
    assert {api("http://192.168.1.5:11434"), f"Port 11434 is open to {LAN}."} <= {*opened}
    tunnel = "Connect with: ollama-deploy tunnel gpu -i INVENTORY"
    assert {api("http://127.0.0.1:11434"), tunnel} <= {*private}


def test_behind_a_gateway_a_hosts_summary_advises_no_tunnel():
    lines = summary_lines(deployment(), None, {"name": "gpu"}, gateway_host="gw")
    assert lines[-1] == "Clients reach it through the gateway on gw."
    assert not any("tunnel" in line or "API:" in line for line in lines)
