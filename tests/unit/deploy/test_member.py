"""What a host's relay tells the gateway, and where it listens."""

import pytest

from ollama_deploy.errors import DeployError
from ollama_deploy.gateway.credentials import RelayCredentials
from ollama_deploy.gateway.relay import describe_member, render_relay
from ollama_deploy.gateway.roster import Member
from ollama_deploy.inventory.bind import Bind
from tests.unit.deploy.builders import deployment, survey


def test_each_served_name_is_described_as_the_host_lists_it():
    models = [
        {"name": "qwen3:8b", "serve_as": "chat", "context": 8192},
        "nomic-embed-text",
        "qwen3:4b",
    ]
    made = deployment(models=models, parallel=4)
    chat = made.models[0].replace(blobs={"sha256:template": 9, "sha256:weights": 5 << 30})
    made = made.replace(models=(chat, *made.models[1:]))
    names = ("qwen3:8b", "Chat:latest", "nomic-embed-text-fit:latest", "not a name")
    rows = [{"name": name, "digest": "d"} for name in names]

    member = describe_member(made, "a", "192.0.2.1", 11443, rows, "0.40.16", {"chat": ["tools"]})

    first, second = member.models  # The third is not on the host.
    assert (first.name, first.listing, first.capabilities) == ("Chat:latest", rows[1], ("tools",))
    assert (first.weights, first.context, first.slots) == ("sha256:weights", 8192, 4)
    assert (second.name, second.slots) == ("nomic-embed-text-fit:latest", 1)


@pytest.mark.parametrize(
    ("address", "has_ipv6", "bind"),
    [
        ("127.0.0.1", True, "'127.0.0.1:11443' ssl"),
        ("localhost", True, "'127.0.0.1:11443' ssl"),
        ("::1", True, "'ipv6@::1:11443' ssl"),
        ("192.0.2.1", True, "'0.0.0.0:11443' ssl"),
        ("2001:db8::1", True, "'ipv6@:::11443' v4v6 ssl"),
        ("gpu.example", True, "'ipv6@:::11443' v4v6 ssl"),
        ("gpu.example", False, "'0.0.0.0:11443' ssl"),
    ],
)
def test_it_listens_where_the_gateway_can_reach_it(address, has_ipv6, bind):
    member = Member(host="a", address=address, port=11443, version="1", models=())
    credentials = RelayCredentials(authority="", server_bundle="")
    files = render_relay(member, Bind(), credentials, has_ipv6=has_ipv6)
    assert f"    bind {bind} " in files["haproxy.cfg"]


def test_losing_the_gateway_does_not_let_its_networks_in_without_a_key():
    behind = survey(proxies=["relay"])
    with pytest.raises(DeployError, match="reach Ollama with no key"):
        deployment(behind, allow_from="192.0.2.0/24")
    assert deployment(behind).bind.is_private
    assert not deployment(survey(proxies=["gateway"]), allow_from="192.0.2.0/24").bind.is_private
