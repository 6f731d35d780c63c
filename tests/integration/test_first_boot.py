"""The first contact with real hosts. Only cloud-init is simulated."""

import shlex
import time

from tests.integration.support import SMALL, step

PLAN = "playbooks/plan.yml"
CLOUD_INIT = """#!/bin/sh
# SIMULATED: ends with recoverable errors, two seconds after someone starts to wait for it.
[ "$2" = --wait ] || { echo "status: running"; exit; }
sleep 2; touch /tmp/cloud-init-ended; exit 2
"""
HOLD = "import fcntl, sys, time; f = open(sys.argv[1], 'w'); fcntl.lockf(f, 2); time.sleep(600)"


def wait_for_output(process, text):
    deadline = time.monotonic() + 90
    while text not in process.output:
        assert time.monotonic() < deadline, process.output
        time.sleep(0.1)


def test_a_booting_vm_is_waited_for_and_its_keys_are_checked(lab, host, tmp_path):
    known_hosts = tmp_path / "known_hosts"
    known_hosts.write_text(others := host.known_hosts.read_text())  # for port 22
    host.write("/usr/bin/cloud-init", CLOUD_INIT, mode=0o755)
    host.write("/etc/ssh/sshd_config.d/port.conf", "Port 2222\n")
    new_key = "rm /etc/ssh/ssh_host_*; systemctl restart ssh"
    host.run("systemctl stop ssh")
    inventory = lab.inventory(host)
    (inventory / "host_vars").mkdir()
    (inventory / "host_vars" / f"{host.name}.yml").write_text(
        "ansible_port: 2222\n"
        f"ansible_ssh_args: -o ControlMaster=auto -o ControlPersist=1 -S {tmp_path.parent}/%p\n"
        f"ansible_ssh_common_args: -F none -o UserKnownHostsFile={known_hosts}\n"
    )

    booting = lab.start_playbook(inventory, PLAN)
    wait_for_output(booting, "for SSH (ssh: connect to host")
    host.run(new_key)
    first = booting.wait()

    assert (first.rc, first.changed) == (0, 0), first.output
    assert host.exists("/tmp/cloud-init-ended")
    recorded = known_hosts.read_text()
    assert recorded.startswith(f"{others}[{host.address}]:2222 ")

    host.run(f"rm /usr/bin/cloud-init; {new_key}")
    host.wait_until("! ss --no-header --tcp state established | grep -q :2222")
    stopped = lab.playbook(inventory, PLAN)

    assert f"host key of [{host.address}]:2222 has changed" in stopped.failures[0]
    assert known_hosts.read_text() == recorded

    accepted = lab.playbook(inventory, PLAN, "-e", "ollama_accept_host_key=true")

    key = " ".join(host.read("/etc/ssh/ssh_host_ed25519_key.pub").split()[:2])
    assert accepted.rc == 0
    assert known_hosts.read_text() == f"{others}[{host.address}]:2222 {key}\n"


def test_sudo_rs_with_a_password_and_root_without_sudo(lab, host):
    host.run(
        "apt-get update -qq; apt-get install -qq sudo-rs\n"
        "ln -s /usr/lib/cargo/bin/sudo /usr/local/bin/sudo\n"
        "echo deploy:secret | chpasswd; echo 'deploy ALL=(ALL) ALL' > /etc/sudoers.d/deploy"
    )
    inventory = lab.inventory(host)

    assert "Add -K" in lab.playbook(inventory, PLAN).failures[0]
    assert lab.playbook(inventory, PLAN, "-e", "ansible_become_password=secret").rc == 0

    host.run("rm /usr/local/bin/sudo /usr/bin/sudo; cp -r /home/deploy/.ssh /root")
    # Named only to ssh, so that Ansible cannot tell that the login is root already.
    as_root = lab.playbook(inventory, PLAN, "-e", "ansible_ssh_args=-lroot")
    assert as_root.rc == 0


def test_both_of_apts_locks_are_waited_for(lab):
    host = lab.start_host(zstd=False)
    locks = {"frontend": "/var/lib/dpkg/lock-frontend", "lists": "/var/lib/apt/lists/lock"}
    for unit, lock in locks.items():
        host.run(f"systemd-run --unit={unit} python3 -c {shlex.quote(HOLD)} {lock}")
    host.wait_until("[ $(lslocks | grep -c python3) = 2 ]")

    impatient = step(lab, host, "prepare", packages=["zstd"], user="", groups=[], wait_seconds=1)
    assert f"holds {locks['frontend']}" in impatient["msg"]

    host.run("systemctl stop frontend")
    installing = lab.start_playbook(lab.inventory(host, **SMALL), "site.yml", "--tags=server")
    wait_for_output(installing, f"holds {locks['lists']}")
    host.run("systemctl stop lists")

    assert installing.wait().rc == 0
    assert host.exists("/usr/bin/zstd")
