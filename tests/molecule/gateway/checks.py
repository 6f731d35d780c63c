"""What happens to the deployed fleet, in order. Each test starts from what the last one left.

verify.yml names this file to pytest, which would not collect it otherwise.
"""

import hashlib
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
import yaml

from tests.lab import CURRENT_VERSION, PREVIOUS_VERSION, network
from tests.lab import gateway_clients as real
from tests.lab.commands import podman
from tests.lab.neighbours import can_connect
from tests.molecule.gateway import certificates
from tests.molecule.gateway.fleet import (
    CHAT,
    EMBEDDER,
    FULL_CONTEXT,
    KEYS,
    SMALL_CONTEXT,
    Fleet,
    keys,
    scenario_directory,
)


@pytest.fixture(scope="module")
def fleet():
    return Fleet()


@pytest.fixture(scope="module")
def chats(fleet):
    """Three clients for two slots, so both hosts are always busy, and one client is queued."""
    return {
        "openai": real.openai_chat(fleet.access("laptop"), CHAT),
        "anthropic": real.anthropic_chat(fleet.access("ci"), CHAT),
        "ollama": real.ollama_chat(fleet.access("webui"), CHAT),
    }


@pytest.fixture(scope="module")
def embed(fleet):
    return real.ollama_embed(fleet.access("webui"), EMBEDDER)


def weights_and_context(host):
    shown = host.api("/api/show", {"model": CHAT})
    return re.search(r"sha256-\w+", shown["modelfile"])[0], context_in(shown)


def context_in(shown):
    return int(re.search(r"num_ctx +(\d+)", shown["parameters"])[1])


def listed(fleet):
    return {model["name"] for model in fleet.request("laptop", "/api/tags").json()["models"]}


def journal(host, unit="*"):
    return host.run(f"journalctl --output=cat --unit='{unit}'").stdout


def test_hosts_that_share_a_name_share_its_weights_and_offer_the_smaller_context(fleet):
    weights, context = weights_and_context(fleet.front)
    assert (context, weights_and_context(fleet.small)) == (FULL_CONTEXT, (weights, SMALL_CONTEXT))
    shown = fleet.request("laptop", "/api/show", "POST", model=CHAT).json()
    assert (shown["details"]["quantization_level"], context_in(shown)) == ("Q4_K_M", SMALL_CONTEXT)


def test_an_upgrade_with_other_keys_and_renewed_certificates_fails_no_request(fleet, chats, embed):
    def versions():
        return {host.api("/api/version")["version"] for host in fleet.lab.hosts}

    assert versions() == {PREVIOUS_VERSION}
    assert fleet.request("added", "/api/tags").status_code == 401
    before = certificates.shown_by(fleet.front.address)
    certificates.bring_near_expiry(fleet.authority)
    fleet.declare(
        ollama_version=CURRENT_VERSION, ollama_gateway_keys=keys("laptop", "ci", "webui", "added")
    )

    with fleet.access("revoked").session() as lingering:
        assert lingering.get("/api/tags").status_code == 200
        with real.steady_traffic(**chats, embed=embed) as traffic:
            run = fleet.playbook()
            assert run.rc == 0
            assert lingering.get("/api/tags").status_code == 401, "on the connection that it had"

    assert (traffic.failures, versions()) == ([], {CURRENT_VERSION})
    assert [fleet.request(who, "/api/tags").status_code for who in ("revoked", "added")] == [
        401,
        200,
    ]
    after = certificates.shown_by(fleet.front.address)
    assert after.serial_number != before.serial_number
    assert after.not_valid_after_utc > datetime.now(UTC) + timedelta(days=365)


def test_each_real_client_gets_a_streamed_reply(fleet, chats, embed):
    for name, ask in chats.items():
        pieces = ask()
        assert ("Paris" in "".join(pieces), len(pieces) > 5) == (True, True), name
    assert len(embed()) == 384

    fleet.single.write("/run/ca.pem", (fleet.authority / "ca.pem").read_text())
    printed = fleet.single.run(
        f"export OLLAMA_HOST={fleet.url}/k/{KEYS['added']} SSL_CERT_FILE=/run/ca.pem\n"
        f"ollama list; ollama run {CHAT} '{real.QUESTION}' </dev/null"
    ).stdout
    assert [word for word in (CHAT, EMBEDDER, "Paris") if word not in printed] == []


def test_only_a_key_gets_in_and_only_an_admins_manages_models(fleet):
    trust = fleet.access("laptop").trust
    for path in ("/api/tags", "/v1/models", "/metrics"):
        assert httpx.get(fleet.url + path, verify=trust).status_code == 401
    assert listed(fleet) == {CHAT, EMBEDDER}
    unknown = fleet.request("laptop", "/v1/chat/completions", "POST", model="absent", messages=[])
    assert (unknown.status_code, set(unknown.json()["error"]) >= {"message"}) == (404, True)

    copy = {"source": CHAT, "destination": "spare"}
    statuses = [fleet.request(who, "/api/copy", "POST", **copy) for who in ("laptop", "admin")]
    assert [reply.status_code for reply in statuses] == [403, 200]
    assert fleet.request("admin", "/api/delete", "DELETE", model="spare").status_code == 200


def test_there_is_no_way_around_the_gateway(fleet):
    for host, outsider in ((fleet.front, fleet.single), (fleet.small, fleet.single)):
        assert can_connect(outsider, host.address, 22)
        assert not can_connect(outsider, host.address, 11434)
    assert not can_connect(fleet.single, fleet.front.address, 11443)
    assert can_connect(fleet.single, fleet.small.address, 11443)
    without_certificate = f"curl --silent --insecure https://{fleet.small.address}:11443/api/tags"
    refused = fleet.single.run(without_certificate, check=False)
    assert (refused.returncode != 0, refused.stdout) == (True, "")


def test_usage_is_counted_by_model_and_host_and_logged_by_client(fleet):
    metrics = fleet.request("laptop", "/metrics").text
    counted = re.findall(r'server_sessions_total{proxy="(.*)",server="(.*)"} [1-9]', metrics)
    assert {(CHAT, "host1"), (CHAT, "host2"), (EMBEDDER, "host3")} <= set(counted)

    log = journal(fleet.front, "ollama-gateway")
    used = set(re.findall(r"client=(\w+) .*model=(\S+) .*status=200", log))
    assert {("laptop", CHAT), ("ci", CHAT), ("webui", EMBEDDER), ("added", CHAT)} <= used
    assert [host.name for host in fleet.lab.hosts if "lighthouses" in journal(host)] == []


def test_no_host_holds_a_key(fleet):
    search = "grep -rlF -D skip -f - /etc /home /opt /root /run /tmp /var --exclude-dir=apt"
    for host in fleet.lab.hosts:
        # The last word shows that the search finds what is there.
        words = "\n".join([*KEYS.values(), "deploy ALL=(ALL) NOPASSWD"])
        assert host.run(search, stdin=words, check=False).stdout.split() == [
            "/etc/sudoers.d/deploy"
        ]
        log = host.run("journalctl --output=export").stdout
        assert [name for name, key in KEYS.items() if key in log] == []


def test_a_host_that_vanishes_fails_only_the_request_in_its_slot(fleet, chats):
    with real.steady_traffic(**chats) as traffic:
        # As in a power cut, it closes no connection and refuses none.
        podman("network", "disconnect", network.NETWORK, fleet.small.container)
        vanished = time.monotonic()
        fleet.small.remove()
    # Its slot may have been between two requests.
    assert [failure.began < vanished for failure in traffic.failures] in ([True], []), (
        traffic.failures
    )


def test_a_limited_run_with_a_host_unreachable_drops_nobody(fleet, chats, embed):
    """The gateway's own host is outside the limit, and is still given the change."""
    fleet.declare(ollama_gateway_keys=keys("laptop", "ci", "webui"))

    run = fleet.playbook("site.yml", "--limit=host2,host3", "-e", "ollama_boot_wait_seconds=2")

    assert (run.recap["host2"]["unreachable"], run.recap["host3"]["failures"]) == (1, 0)
    assert fleet.request("added", "/api/tags").status_code == 401
    metrics = fleet.request("laptop", "/metrics").text
    members = set(re.findall(r'proxy="(.*)",server="(host\d)"', metrics))
    assert {(CHAT, "host1"), (CHAT, "host2"), (EMBEDDER, "host3")} <= members
    assert (listed(fleet), len(embed())) == ({CHAT, EMBEDDER}, 384)
    assert "Paris" in "".join(chats["openai"]())


def test_a_host_that_is_relaunched_at_another_address_rejoins(fleet, chats):
    fleet.relaunch_small()

    assert fleet.playbook().rc == 0

    assert weights_and_context(fleet.small) == (weights_and_context(fleet.front)[0], SMALL_CONTEXT)
    with real.steady_traffic(**chats) as traffic:
        pass
    assert traffic.failures == []
    assert re.search(r'200 .*"/(v1/|api/chat)', journal(fleet.small, "ollama"))


def test_status_and_clients_know_the_gateway(fleet):
    [gateway] = fleet.command("status")["gateways"]
    assert (gateway["url"], gateway["healthy"], gateway["drift"]) == (fleet.url, True, [])
    assert [(host["state"], host["address"]) for host in gateway["hosts"]] == [
        ("serving", address) for address in ("127.0.0.1", fleet.small.address, fleet.single.address)
    ]

    settings = {client["name"]: client["text"] for client in fleet.command("clients")["clients"]}
    assert f"CLAUDE_CODE_MAX_CONTEXT_TOKENS={SMALL_CONTEXT}" in settings["claude-code"]
    assert [key for key in KEYS.values() if key in str(settings)] == []
    program = [sys.executable, "-c", settings["openai"]]
    printed = subprocess.check_output(program, text=True, env={"OLLAMA_API_KEY": KEYS["laptop"]})
    assert printed.split()[-1] == "384"


def test_pruning_a_name_from_one_host_fails_no_request(fleet, chats):
    own = {"ollama_models": [{"name": "minilm", "serve_as": EMBEDDER}], "ollama_prune_models": True}
    (fleet.inventory / "host_vars/host2.yml").write_text(yaml.safe_dump(own))

    with real.steady_traffic(**chats) as traffic:
        assert fleet.playbook("site.yml", "--limit=host2").rc == 0

    stored = [model["name"] for model in fleet.small.api("/api/tags")["models"]]
    assert (traffic.failures, CHAT in stored, EMBEDDER in stored) == ([], False, True)


def test_a_new_gateway_finds_hosts_outside_its_run_by_their_ssh_aliases(fleet):
    fleet.address_by_aliases()
    assert fleet.playbook("playbooks/uninstall.yml", "--tags=gateway").rc == 0
    assert not can_connect(fleet.single, fleet.front.address, 443)

    assert fleet.playbook("site.yml", "--tags=gateway").rc == 0

    metrics = fleet.request("laptop", "/metrics").text
    assert set(re.findall(r'server="(host\d)"', metrics)) == {"host1", "host2", "host3"}


def test_a_gateway_that_moves_leaves_none_behind(fleet):
    fleet.declare(ollama_gateway_host=fleet.single.name)
    fleet.url = f"https://{fleet.single.address}"

    assert fleet.playbook().rc == 0

    assert listed(fleet) == {CHAT, EMBEDDER}
    assert not can_connect(fleet.single, fleet.front.address, 443)


def test_uninstalling_leaves_nothing_of_ours_and_the_owners_haproxy_as_it_was(fleet):
    assert fleet.playbook("playbooks/uninstall.yml").rc == 0

    ours = "ollama-gateway|ollama-relay"
    for host in (fleet.front, fleet.small, fleet.single):
        left = host.run("find /etc /run /usr/local /var; systemctl list-units --all; ps -ef").stdout
        assert re.findall(f".*(?:{ours}).*", left) == []
    assert not can_connect(fleet.front, fleet.single.address, 443)
    assert fleet.single.run("pgrep haproxy", check=False).stdout == ""
    assert fleet.owners_haproxy() == (fleet.lab.directory / "owners-haproxy").read_text()


def test_no_run_printed_a_key(fleet):
    log = Path(scenario_directory(), "ansible.log").read_text()
    assert all(text in log for text in ("SSH: EXEC", "+++ after")), "-vvv and --diff were in force"
    private_keys = [
        re.search(r"PRIVATE KEY-----\n.*\n(.*)", path.read_text())[1]
        for path in fleet.authority.glob("ollama-deploy-keys/*.[pk]e[my]")
    ]
    hashes = [hashlib.sha256(key.encode()).hexdigest() for key in KEYS.values()]
    secrets = [*KEYS.values(), *hashes, *private_keys, "PRIVATE KEY"]
    assert (len(private_keys), [secret for secret in secrets if secret in log]) == (7, [])
