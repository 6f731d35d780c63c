"""Settings for a gateway: one offer, a key that is only referred to, and its authority."""

import ast
import json
import shlex
import tomllib

import pytest
import yaml

from ollama_deploy.clients.gateway import fleet_offers
from ollama_deploy.clients.known import CLIENTS
from ollama_deploy.gateway.roster import Roster
from ollama_deploy.report.gateway import gateway_fact, gateway_lines
from ollama_deploy.ssh.fleet import HostOutcome
from tests.unit.cli.conftest import command
from tests.unit.clients.hosts import CODER, EMBEDDER, model, outcome
from tests.unit.clients.test_command import fleet
from tests.unit.clients.test_settings import advice, exported, webui
from tests.unit.status.gateways import (
    ABSENT,
    CA_FILE,
    UNREACHABLE,
    URL,
    inspected,
    member,
    roster,
    seat,
)

__all__ = ["command", "fleet"]

A = member("a", seat(), seat("embed:fit", 512, capabilities=["embedding"]))
FOREVER = {"OLLAMA_KEEP_ALIVE": "-1", "OLLAMA_LOAD_TIMEOUT": ""}


def behind(report, *models, name="a", **changes):
    found = outcome(*models or (CODER, EMBEDDER), name=name, **changes)
    return found._replace(results=found.results | {"gateway": report})


def gateway(**changes):
    [offer] = fleet_offers([behind(inspected(A, **changes))])
    return offer


def continue_models(*offers):
    return yaml.safe_load(advice("continue", *offers).text)["models"]


def test_the_fleet_is_one_offer_whichever_hosts_are_asked_or_dead(fleet, command):
    small = member("b", seat(context=8192, capabilities=["completion"]), seat("other:latest"))
    report = inspected(A, small, member("c"), answers={"c": {"error": "refused"}})
    fleet += [behind(report), HostOutcome("c", {"gateway": report}, "No SSH connection.", True)]
    result = command("clients --json")
    [offer] = result.json["hosts"]

    assert (result.status, offer["is_gateway"], offer["url"], offer["tunnel"]) == (
        0,
        True,
        URL,
        None,
    )
    assert (offer["key_variable"], offer["ca_file"]) == ("OLLAMA_API_KEY", CA_FILE)
    assert [(m["name"], m["context"], m["reply_tokens"]) for m in offer["models"]] == [
        ("coder:fit", 8192, 2048),
        ("embed:fit", 512, 128),
        ("other", 65536, 16384),
    ]
    assert offer["models"][0]["capabilities"] == ["completion"]
    assert offer["models"][0]["timeout_seconds"] == 10_800  # for the larger context
    assert all(URL in client["text"] for client in result.json["clients"])
    assert "tunnel" not in command("clients").out


def test_the_default_model_is_the_inventorys_first():
    report = inspected(member("a", seat("a:fit"), seat("z:fit")))
    [offer] = fleet_offers([behind(report, model("z:fit"), model("a:fit"))])
    assert exported(advice("ollama", offer).text)["ARGUMENTS"] == "run z:fit"


def test_shells_take_the_key_from_the_environment():
    claude, ollama = (
        exported(f"OLLAMA_API_KEY='k+/= $x'\n{advice(name, gateway()).text}")
        for name in ("claude", "ollama")
    )
    assert (claude["ANTHROPIC_BASE_URL"], claude["ANTHROPIC_AUTH_TOKEN"]) == (URL, "k+/= $x")
    assert (claude["NODE_EXTRA_CA_CERTS"], claude["ANTHROPIC_API_KEY"]) == (CA_FILE, "")
    assert (ollama["OLLAMA_HOST"], "SSL_CERT_FILE" in ollama) == (f"{URL}/k/k+/= $x", False)
    words = shlex.split(advice("ollama", gateway()).text.splitlines()[-1])
    assert words == [f"SSL_CERT_FILE={CA_FILE}", "ollama", "run", "coder:fit"]


def test_opencode_and_codex_name_the_variable_and_are_started_with_the_authority():
    opencode, codex = advice("opencode", gateway()), advice("codex", gateway())
    options = json.loads(opencode.text)["provider"]["gateway-gw"]["options"]
    provider = tomllib.loads(codex.text)["model_providers"]["gateway-gw"]

    assert (options["baseURL"], options["apiKey"]) == (f"{URL}/v1", "{env:OLLAMA_API_KEY}")
    assert (provider["base_url"], provider["env_key"]) == (f"{URL}/v1", "OLLAMA_API_KEY")
    assert f"NODE_EXTRA_CA_CERTS={CA_FILE}" in shlex.split(opencode.notes[-1])
    assert f"CODEX_CA_CERTIFICATE={CA_FILE}" in shlex.split(codex.notes[-1])


def test_open_webui_mounts_the_authority():
    service, found = webui(gateway())
    mount, key = service["volumes"][1], "${OLLAMA_API_KEY:?}"

    assert mount["source"] == "/my $$HOME/it's: ca.pem"
    assert found["AIOHTTP_CLIENT_SSL_CERT_FILE"] == mount["target"]
    assert json.loads(found["OLLAMA_API_CONFIGS"])["0"]["key"] == found["RAG_OLLAMA_API_KEY"] == key
    assert (found["OLLAMA_BASE_URL"], "network_mode" in service) == (URL, False)
    assert webui(gateway(stored={"name": "127.0.0.1"}))[0]["network_mode"] == "host"


def test_the_openai_library_trusts_the_authority_by_itself():
    nodes = ast.walk(ast.parse(advice("openai", gateway()).text))
    given = {node.arg: ast.unparse(node.value) for node in nodes if isinstance(node, ast.keyword)}
    assert (given["api_key"], given["cafile"]) == ("os.environ['OLLAMA_API_KEY']", repr(CA_FILE))


def test_continue_is_given_what_every_host_has():
    report = inspected(A, member("b"))
    chat, embed = continue_models(*fleet_offers([behind(report, name=name) for name in "ab"]))

    assert (chat["provider"], chat["apiBase"]) == ("ollama", URL)
    assert chat["defaultCompletionOptions"]["keepAlive"] == 300
    assert chat["apiKey"] == embed["apiKey"] == "${{ secrets.OLLAMA_API_KEY }}"
    assert chat["requestOptions"]["caBundlePath"] == CA_FILE


@pytest.mark.parametrize(
    ("context", "changes"), [(8192, {}), (65536, {"timers": FOREVER}), (65536, {"record": {}})]
)
def test_continue_sends_no_context_to_hosts_that_may_differ(context, changes):
    report = inspected(A, member("b", seat(context=context)))
    other = behind(report, model("coder:fit", context), name="b", **changes)
    offers = fleet_offers([behind(report), other])
    chat, embed = continue_models(*offers)

    assert (chat["provider"], chat["apiBase"], embed["provider"]) == (
        "openai",
        f"{URL}/v1",
        "ollama",
    )
    assert chat["defaultCompletionOptions"] == {"contextLength": context, "maxTokens": context // 4}
    assert "the provider `openai`" in advice("continue", *offers).notes[-1]


@pytest.mark.parametrize("client", [client.name for client in CLIENTS])
def test_the_users_own_certificate_needs_no_authority(client):
    offer = gateway(stored={"has_own_certificate": True})
    found = advice(client, offer)
    said = " ".join([found.text, *found.notes, *offer.endpoint.notes])
    assert "OLLAMA_API_KEY" in found.text
    assert not any(word in said for word in ("ca.pem", "CERT", "ssl"))


def test_an_authority_that_is_on_another_controller_is_named(tmp_path):
    (file := tmp_path / "ca.pem").touch()
    assert f"needs a copy of {file}" in gateway(ca_file=str(file)).endpoint.notes[-1]
    assert f"{CA_FILE} is not on this machine" in gateway().endpoint.notes[-1]


def test_a_mixed_inventory_keeps_keys_and_tunnels_apart():
    second = inspected(member("b"), host="gw2", ca_file="/two.pem", stored={"name": "two.example"})
    offers = fleet_offers(
        [outcome(CODER, name="gw"), behind(inspected(A)), behind(second, name="b")]
    )
    providers = json.loads((opencode := advice("opencode", *offers)).text)["provider"]

    assert {name: p["options"].get("apiKey") for name, p in providers.items()} == {
        "gateway-gw": "{env:OLLAMA_API_KEY}",
        "gateway-gw2": "{env:OLLAMA_API_KEY_2}",
        "ollama-gw": None,
    }
    assert offers[2].endpoint.url == "http://127.0.0.1:11434"
    assert opencode.notes[0].endswith(f"cat {shlex.quote(CA_FILE)} /two.pem > ./ollama-ca.pem")
    assert webui(*offers)[0]["volumes"][1]["source"] == "./ollama-ca.pem"


@pytest.mark.parametrize(
    ("report", "said"),
    [
        (UNREACHABLE, "gw: No SSH connection."),
        (inspected(A, proxy={"active": False}), "is not running"),
        (inspected(A, answers={"a": {"health": 503}}), "No live host serves coder:fit"),
        (inspected(), "No host serves a model"),
    ],
)
def test_a_gateway_that_cannot_serve_is_an_error_and_no_tunnel(fleet, command, report, said):
    fleet.append(behind(report))
    result = command("clients codex")
    assert (result.status, result.out, "tunnel" in result.err) == (1, "", False)
    assert result.err.startswith("Error: gateway gw: ")
    assert said in result.err


def test_until_a_gateway_is_deployed_the_host_is_offered_as_it_is():
    [offer] = fleet_offers([behind(inspected(A, proxy=ABSENT))])
    assert (offer.is_gateway, offer.problems, bool(offer.endpoint.tunnel)) == (False, (), True)
    assert "gateway on gw is not deployed yet" in offer.endpoint.notes[-1]
    assert "b has not joined" in gateway(inventory_members=["a", "b"]).endpoint.notes[-1]


def test_a_runs_summary_and_fact():
    stored = Roster(**roster(member("b", seat("x:latest", 8192)), member("a", seat("x:latest"))))
    lines = gateway_lines(stored, CA_FILE, ["a reply with a key", "401 without"], [])

    assert lines[:3] == [
        f"Gateway: {URL}, and for OpenAI clients {URL}/v1",
        "  x: Q8_0, 8K tokens x 4 slots, on a, b",
        "Verified: a reply with a key; 401 without.",
    ]
    key = "Authorization: Bearer $OLLAMA_API_KEY"
    assert shlex.split(lines[4]) == ["curl", "--cacert", CA_FILE, f"{URL}/v1/models", "-H", key]
    assert gateway_fact(stored, CA_FILE, True)["models"] == [
        {"serve_as": "x", "quant": "Q8_0", "context": 8192, "parallel": 4, "hosts": ["a", "b"]}
        | {"capabilities": ["completion", "tools"]}
    ]
    own = stored.replace(has_own_certificate=True)
    assert gateway_fact(own, CA_FILE, False)["ca_file"] is None
    text = "\n".join(gateway_lines(own, CA_FILE, [], []))
    assert ("--cacert" in text, "was not verified" in text) == (False, True)
