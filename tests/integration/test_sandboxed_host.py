"""A host that may mount and filter, as a real machine can: the sandbox, mounts and firewall."""

import pytest

from tests.integration.support import (
    DROP_IN,
    SMALL,
    deploy,
    plan,
    prepare_store,
    server_environment,
    server_pid,
    wait_for,
    weights_file,
)
from tests.lab.neighbours import add_ipv6, can_connect

MOUNT = "/mnt/50% of $DISK"
STORE = f"{MOUNT}/models"
AWKWARD = """a "b" 'c' 5% %h $HOME ${USER} `id` \\n \\ # é;"""
PASSWORD = "s3cr%40t$x"
EXTRAS = {
    "OLLAMA_NOTE": AWKWARD,
    "HF_TOKEN": f"{PASSWORD} {AWKWARD}",
    "HTTPS_PROXY": f"http://user:{PASSWORD}@127.0.0.1:9",
    "OLLAMA_NOHISTORY": "off",
}


@pytest.fixture(scope="module")
def friend(module_lab):
    return add_ipv6(module_lab.start_host("friend", capabilities=["NET_ADMIN"]), 2)


@pytest.fixture(scope="module")
def stranger(module_lab):
    return add_ipv6(module_lab.start_host("stranger", capabilities=["NET_ADMIN"]), 3)


@pytest.fixture(scope="module")
def variables(friend):
    return {
        "ollama_models_dir": STORE,
        "ollama_environment": EXTRAS,
        "ollama_keep_alive": "1d",
        "ollama_allow_from": [friend.host.address, friend.ipv6],
        "ollama_install_method": "archive",
    }


@pytest.fixture(scope="module")
def server(module_lab):
    host = module_lab.start_host(capabilities=["SYS_ADMIN", "NET_ADMIN"], restart="always")
    escaped = MOUNT.replace(" ", r"\040")
    host.run("cat >>/etc/fstab", stdin=f"/srv/disk {escaped} none bind 0 0\n")
    host.run(f"mkdir -p /srv/disk '{MOUNT}'; systemctl daemon-reload")
    host.run(f"mount '{MOUNT}'")
    return host


@pytest.fixture(scope="module")
def first_run(module_lab, server, variables):
    run = deploy(module_lab, server, "--diff", "-vvv", **variables)
    assert run.rc == 0
    return run


def test_awkward_text_reaches_the_server_unchanged(server, first_run):
    converted = {"OLLAMA_NOHISTORY": "0", "OLLAMA_KEEP_ALIVE": "24h", "OLLAMA_MODELS": STORE}
    assert server_environment(server).items() >= (EXTRAS | converted).items()


def test_secrets_are_in_no_output_and_no_readable_file(server, first_run):
    assert "s3cr" not in first_run.output
    search = (
        "grep -rIl s3cr /etc /run /var/lib /var/log /tmp /home; systemctl show ollama | grep s3cr"
    )
    assert server.run(f"set +e; {search}", user="deploy", check=False).stdout == ""
    assert "s3cr" in server.read("/etc/ollama-deploy/secrets.env")


def test_the_sandbox_is_in_force(server, first_run):
    status, mounts = (
        server.read(f"/proc/{server_pid(server)}/{name}") for name in ("status", "mounts")
    )
    assert "NoNewPrivs:\t1" in status
    assert (
        next(line for line in mounts.splitlines() if line.split()[1] == "/")
        .split()[3]
        .startswith("ro")
    )


def test_only_listed_networks_connect_and_other_rules_stay(server, friend, stranger, first_run):
    server.run("nft add table inet mine; systemctl restart ollama")
    server.wait_for_ollama()
    ipv6 = add_ipv6(server, 1).ipv6
    assert [can_connect(friend.host, address) for address in (server.address, ipv6)] == [True, True]
    assert [can_connect(stranger.host, address) for address in (server.address, ipv6)] == [
        False,
        False,
    ]
    assert can_connect(stranger.host, ipv6, port=22)
    assert "table inet mine" in server.run("nft list tables").stdout


def test_the_rules_outlast_a_reboot_and_a_flush_by_the_system(server, friend, stranger, first_run):
    started = server.run("cut -d' ' -f22 /proc/1/stat").stdout
    server.run("systemctl enable nftables; systemctl reboot", check=False)
    wait_for(
        lambda: server.run("cut -d' ' -f22 /proc/1/stat", check=False).stdout not in ("", started)
    )
    server.wait_for_ollama()
    assert not can_connect(stranger.host, server.address)
    server.run("systemctl reload nftables")
    server.wait_until("nft list table inet ollama_deploy")
    assert (
        can_connect(friend.host, server.address),
        can_connect(stranger.host, server.address),
    ) == (True, False)


def test_without_its_mount_the_service_does_not_start_and_the_run_refuses(
    module_lab, server, variables, first_run
):
    fstab = server.read("/etc/fstab")
    server.run(f"systemctl stop ollama; umount '{MOUNT}'; : >/etc/fstab; systemctl daemon-reload")
    started = server.run("systemctl start ollama", check=False)
    message = plan(module_lab, server, **variables)["refusal"]
    left_on_root = server.run(f"ls '{MOUNT}'").stdout
    server.write("/etc/fstab", fstab)
    server.run("systemctl daemon-reload; systemctl start ollama")
    assert (started.returncode, left_on_root) == (1, "")
    assert f"belongs on {MOUNT}, which is not mounted" in message


def test_a_store_of_another_uid_is_taken_over(module_lab, server, variables, first_run):
    server.run(f"chown -R 4242:4242 '{STORE}'")
    assert prepare_store(module_lab, server, STORE, **variables)["changed"]
    assert server.run(f"find '{STORE}' ! -user ollama").stdout == ""


def test_a_closed_home_of_an_earlier_uid_is_taken_over(module_lab, server, variables, first_run):
    server.run("chown -R 4242 /usr/share/ollama; chmod -R go= /usr/share/ollama")
    default = "/usr/share/ollama/.ollama/models"
    assert not prepare_store(module_lab, server, default, **variables)["failed"]
    assert server.run("find /usr/share/ollama/.ollama ! -user ollama ! -name '*.tar'").stdout == ""


def test_a_parent_that_blocks_the_store_is_named_and_not_loosened(
    module_lab, server, variables, first_run
):
    server.run("chmod 750 /home/deploy")
    result = prepare_store(module_lab, server, "/home/deploy/ai/models", **variables)
    assert "cannot enter /home/deploy," in result["msg"]
    assert server.run("stat -c %a /home/deploy; ls /home/deploy").stdout == "750\n"


def test_a_home_is_refused_and_a_shared_folder_keeps_its_owner(
    module_lab, server, variables, first_run
):
    assert "login's home" in plan(module_lab, server, ollama_models_dir="/home/deploy")["refusal"]
    server.run("mkdir /data; touch /data/notes")
    assert not prepare_store(module_lab, server, "/data", **variables)["failed"]
    owners = server.run("stat -c %U /data /data/notes /data/blobs").stdout
    assert owners.split() == ["root", "root", "ollama"]


def test_dropping_the_list_closes_the_port_and_removes_the_secrets(
    module_lab, server, friend, first_run
):
    server.run(f"cat >>{DROP_IN}", stdin=f"Environment=HTTP_PROXY={EXTRAS['HTTPS_PROXY']}\n")
    run = deploy(module_lab, server, "--diff")
    assert run.rc == 0
    assert "s3cr" not in run.output
    assert not can_connect(friend.host, server.address)
    assert "ollama_deploy" not in server.run("nft list tables").stdout
    assert not server.exists("/etc/ollama-deploy/secrets.env")
    assert server_environment(server)["OLLAMA_MODELS"] == STORE


def test_uninstalling_keeps_the_models_unless_told_otherwise(module_lab, server, first_run):
    inventory = module_lab.inventory(server, **SMALL, ollama_models_dir=STORE)
    weights = f"test -e {weights_file(module_lab, store=STORE)}"

    assert module_lab.playbook(inventory, "playbooks/uninstall.yml").rc == 0
    left = "find /etc /usr/local /var/lib -name '*ollama*'; ss -Hltn sport = 11434"
    assert server.run(left).stdout == ""
    assert server.run(weights, check=False).returncode == 0
    assert module_lab.playbook(inventory, "playbooks/uninstall.yml").changed == 0

    module_lab.playbook(inventory, "playbooks/uninstall.yml", "-e", "ollama_remove_models=true")
    assert server.run(f"ls -A '{STORE}'").stdout == ""
