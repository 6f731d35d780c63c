"""The firewall fails closed. One host goes through it all, while a stranger keeps knocking."""

import subprocess

import pytest

from tests.integration.support import SMALL, refusal, server_pid, wait_for
from tests.integration.test_takeover import FIRST_RELEASE
from tests.lab.assets.releases import BASE_VERSION, NEXT_VERSION
from tests.lab.controller import PROJECT
from tests.lab.neighbours import can_connect, knocking

PORT, OTHER_PORT = 11434, 11500
VERIFY = "playbooks/verify.yml"


@pytest.fixture(scope="module")
def friend(module_lab):
    return module_lab.start_host("friend")


@pytest.fixture(scope="module")
def stranger(module_lab):
    return module_lab.start_host("stranger")


@pytest.fixture(scope="module")
def server(module_lab):
    module_lab.server.registry.signs_ranges = False  # which the first release could not read
    module_lab.server.mirror.publish_broken(NEXT_VERSION)
    return module_lab.start_host(capabilities=["NET_ADMIN"], restart="always")


@pytest.fixture(scope="module")
def run(module_lab, server, friend):
    def playbook(*arguments, allowed=(friend.address,), variables=None, **options):
        usual = {"ollama_version": BASE_VERSION, "ollama_allow_from": list(allowed)}
        inventory = module_lab.inventory(server, **SMALL | usual | (variables or {}))
        return module_lab.playbook(inventory, *arguments or ["site.yml"], **options)

    return playbook


@pytest.fixture(scope="module")
def older_deployment(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    archive = subprocess.check_output(["git", "-C", PROJECT, "archive", FIRST_RELEASE])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    assert run(cwd=folder, environment={"PYTHONPATH": f"{folder}/src"}).rc == 0


@pytest.fixture
def closed_throughout(server, stranger, older_deployment):
    with knocking(stranger, server.address, PORT, OTHER_PORT) as opened:
        yield
    assert opened == set()


@pytest.fixture
def undisturbed(server, friend, closed_throughout):
    pid = server_pid(server)
    yield
    assert (server_pid(server), can_connect(friend, server.address)) == (pid, True)


def tables(server):
    return server.run("nft list tables | cut -d' ' -f3").stdout.split()


def test_verification_fails_once_the_table_is_gone(run, server, stranger, older_deployment):
    server.run("nft list ruleset >/root/older.nft")
    with knocking(stranger, server.address, PORT) as opened:
        server.run("nft flush ruleset")
        failed = run(VERIFY)
    server.run("systemctl reload ollama")
    assert opened == {PORT}
    assert "is not in the kernel" in refusal(failed)


def test_a_failed_upgrade_goes_back_to_the_older_rules(run, server, friend, closed_throughout):
    failed = run(variables={"ollama_version": NEXT_VERSION})
    assert "rolled back: Ollama" in refusal(failed)
    assert can_connect(friend, server.address)
    assert "owner" not in server.run("nft list table inet ollama_deploy").stdout


def test_an_upgrade_takes_the_table_over(run, server, closed_throughout):
    assert run().rc == 0
    assert tables(server) == ["ollama_deploy"]
    assert run().changed == 0


@pytest.mark.parametrize(
    "command",
    [
        "nft flush ruleset",
        "! nft delete table inet ollama_deploy",
        "! nft insert rule inet ollama_deploy allowed accept",
        "systemctl enable --now nftables",
        "systemctl reload nftables",
        "systemctl restart nftables",
        "systemctl stop nftables",
        "systemctl daemon-reexec; nft flush ruleset",
    ],
)
def test_the_table_outlasts(server, undisturbed, command):
    server.run(command)
    assert "ollama_deploy" in tables(server)


def test_a_reload_that_is_killed_leaves_the_port_closed(server, undisturbed):
    for delay in (0.04, 0.07, 0.1, 0.13):
        server.run(
            f"systemctl reload --no-block ollama-firewall; sleep {delay}\n"
            "systemctl kill --signal=KILL ollama-firewall || true; nft flush ruleset"
        )
    server.wait_until("systemctl reload ollama-firewall")
    assert tables(server) == ["ollama_deploy"]


def test_a_new_list_needs_no_restart(run, server, friend, undisturbed):
    assert run("site.yml", "--check", allowed=["192.0.2.0/24"]).changed > 0
    assert can_connect(friend, server.address)
    assert "lacks `ip saddr 192.0.2.0/24" in refusal(run(VERIFY, allowed=["192.0.2.0/24"]))
    assert run(allowed=["192.0.2.0/24"]).rc == 0
    assert not can_connect(friend, server.address)
    assert run().rc == 0


@pytest.mark.parametrize("action", ["start", "reload", "restart"])
def test_a_saved_ruleset_still_loads(server, undisturbed, action):
    server.run(
        "nft add table inet mine; (echo flush ruleset; nft list ruleset) >/etc/nftables.conf\n"
        f"nft delete table inet mine; systemctl {action} nftables"
    )
    assert "mine" in tables(server)


def test_saved_copies_shut_no_client_out_after_a_boot(server, friend, closed_throughout):
    server.run(f"sed s/{friend.address}/192.0.2.7/ /root/older.nft >/etc/older.nft")
    server.write("/etc/nftables.conf", 'include "/etc/old*.nft"\n')
    server.run("systemctl reload nftables; nft list ruleset >>/etc/nftables.conf")
    boot = "cut -d' ' -f22 /proc/1/stat"
    started = server.run(boot).stdout
    server.run("systemctl reboot", check=False)
    wait_for(lambda: server.run(boot, check=False).stdout not in ("", started))
    server.wait_for_ollama()
    server.wait_until("systemctl is-active nftables")  # Ollama does not wait for it.
    assert can_connect(friend, server.address)


def test_the_server_runs_only_with_its_firewall(server, friend, closed_throughout):
    server.run("systemctl stop ollama-firewall")
    assert server_pid(server) == 0
    for command in ("start ollama", "restart ollama-firewall"):
        server.run(f"systemctl {command}")
        server.wait_for_ollama()
    assert can_connect(friend, server.address)


def test_a_rerun_removes_a_stale_copy(run, server, friend, undisturbed):
    server.run("nft --file /etc/older.nft")
    assert not can_connect(friend, server.address)
    assert run().changed > 0


def test_neither_port_opens_as_the_server_moves(run, server, friend, closed_throughout):
    assert run(variables={"ollama_host": f"0.0.0.0:{OTHER_PORT}"}).rc == 0
    assert can_connect(friend, server.address, OTHER_PORT)


def test_the_table_goes_only_after_the_server_is_private(run, server, closed_throughout):
    failed = run(allowed=[], variables={"ollama_version": NEXT_VERSION})
    assert "rolled back: Ollama" in refusal(failed)
    assert "flags owner" in server.run("nft list ruleset").stdout
    assert run(allowed=[]).rc == 0
    assert tables(server) == ["mine"]
    assert server.run("find /etc /run/systemd/system -name '*ollama-firewall*'").stdout == ""
