"""The tunnel against a real sshd and a real Ollama."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import openai
import pytest

from ollama_deploy.cli.tunnel import listen
from ollama_deploy.errors import DeployError
from ollama_deploy.ssh.login import Login
from ollama_deploy.ssh.tunnel.inventory import find_host
from tests.lab.controller import PROJECT
from tests.lab.waiting import until
from tests.unit.tunnel.process import Tunnel
from tests.unit.tunnel.sshd import make_key, public_half

NO_USER_CONFIG = ("-e", "ansible_ssh_args='-F none'")
# Restarting sshd leaves its sessions alive, so they are ended as a reboot would end them.
STOP_SSHD_AND_ITS_SESSIONS = """
monitors=$(pgrep --parent "$(systemctl show --property=MainPID --value ssh)" --delimiter ,)
systemctl stop ssh
kill $(pgrep --parent "$monitors")
"""
INNER_SSHDS = """
ssh-keygen -q -t ed25519 -N '' -f /run/inner_key
for port in 2201 2202; do
  /usr/sbin/sshd -f /dev/null -h /run/inner_key -o ListenAddress=127.0.0.1:$port \\
    -o UsePAM=yes -o PidFile=none
done
"""
CONTACT = """
- hosts: all
  gather_facts: false
  become: true
  tasks:
    - ollama_deploy.core.ollama_connect:
        accept_host_key: "{{ accept | default(false) }}"
"""


@pytest.fixture(scope="module")
def model(module_lab):
    return module_lab.server.model_name("smol:135m")


@pytest.fixture(scope="module")
def served(module_lab):
    host = module_lab.start_host()
    host.install_ollama(module_lab.server.install_script_url)
    host.api("/api/pull", {"model": module_lab.server.model_name("smol:135m"), "insecure": True})
    return host


@pytest.fixture
def start(module_lab, served, tmp_path):
    def start(*arguments, any_port=True, **options):
        if any_port:
            with listen([0]) as free:
                arguments += ("--local-port", free.getsockname()[1])
        inventory = module_lab.inventory(served)
        return Tunnel(
            tmp_path, served.name, "-i", inventory, *NO_USER_CONFIG, *arguments, **options
        )

    return start


def stream(port, model, tokens=24):
    """Yields the reply's pieces. With no retries, a failure of the tunnel cannot hide."""
    with openai.OpenAI(
        base_url=f"http://127.0.0.1:{port}/v1",
        api_key="ollama",
        max_retries=0,
        timeout=120,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    ) as client:
        for chunk in client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": "Tell a long story about Paris."}],
            max_tokens=tokens,
            temperature=0,
            stream=True,
        ):
            if piece := chunk.choices[0].delta.content:
                yield piece


def version(port):
    return httpx.get(f"http://127.0.0.1:{port}/api/version", trust_env=False, timeout=30).json()


def test_openai_streams_before_and_after_sshd_restarts(start, served, model):
    with start() as tunnel:
        arrivals = [time.monotonic() for _ in stream(tunnel.port, model)]
        assert len(arrivals) > 10
        assert arrivals[-1] - arrivals[0] > 0.05  # A buffered reply would come all at once.

        try:
            served.run(STOP_SSHD_AND_ITS_SESSIONS)
            tunnel.wait_for("Connection refused.*Still trying")
        finally:
            served.run("systemctl start ssh")

        assert len(list(stream(tunnel.port, model))) > 10
        assert "Reconnected" in tunnel.stderr
        assert tunnel.interrupt() == 0


def test_requests_run_side_by_side(start, served, model):
    with start() as tunnel, ThreadPoolExecutor() as pool:
        unfinished = stream(tunnel.port, model, tokens=4000)
        assert next(unfinished)
        assert version(tunnel.port) == served.api("/api/version")

        together = threading.Barrier(3)

        def pieces():
            together.wait()
            return len(list(stream(tunnel.port, model, tokens=8)))

        replies = [pool.submit(pieces) for _ in range(3)]
        unfinished.close()
        assert [reply.result() > 3 for reply in replies] == [True] * 3


def test_the_port_moves_when_the_usual_one_is_taken(start, served):
    with ExitStack() as held:
        with suppress(DeployError):  # Something else holding it does as well.
            held.enter_context(listen([11434]))
        with listen(range(11435, 11444)) as free:
            next_free = free.getsockname()[1]
        tunnel = held.enter_context(start(any_port=False))
        assert tunnel.port == next_free
        assert version(tunnel.port) == served.api("/api/version")


def test_a_changed_host_key_is_refused_and_the_remedy_works(start, served, tmp_path):
    known_hosts = tmp_path / "known_hosts"
    known_hosts.write_text(f"{served.address} {public_half(make_key(tmp_path / 'earlier'))}\n")
    options = f"-o UserKnownHostsFile={known_hosts} -o StrictHostKeyChecking=yes"
    earlier_key = ("-e", f"ansible_ssh_common_args='{options}'")
    with start(*earlier_key) as refused:
        assert (refused.wait(), refused.stdout) == (1, "")
        assert "has changed" in refused.stderr

    subprocess.run(refused.stderr.splitlines()[-1], shell=True, check=True, env=without_agent())

    with start(*earlier_key) as tunnel:
        assert version(tunnel.port) == served.api("/api/version")


def test_a_locked_key_works_through_the_agent(start, served, tmp_path, agent):
    key = make_key(tmp_path / "locked")
    served.run("cat >> ~/.ssh/authorized_keys", user=served.user, stdin=f"{public_half(key)}\n")
    subprocess.run(["ssh-add", key], check=True, env=os.environ | {"SSH_AUTH_SOCK": agent})
    subprocess.run(["ssh-keygen", "-p", "-P", "", "-N", "secret", "-f", key], check=True)
    key.with_suffix(".pub").unlink()
    locked = ("-e", f"ansible_ssh_private_key_file={key}")
    absent = ("-e", f"ansible_ssh_private_key_file={tmp_path}/absent")
    any_key = ("-e", "ansible_ssh_args='-F none -o IdentitiesOnly=no'")

    for arguments in (locked, absent + any_key):
        with start(*arguments, agent=agent) as tunnel:
            assert version(tunnel.port) == served.api("/api/version")
    with start(*absent, agent=agent) as identities_only:
        assert identities_only.wait() == 1


@pytest.fixture(scope="module")
def inner_key(served):
    """Starts two more sshds, which listen only on the host's loopback. Gives their host key."""
    served.run(INNER_SSHDS)
    return " ".join(served.read("/run/inner_key.pub").split()[:2])


@pytest.fixture
def behind_proxy(served, inner_key, tmp_path):
    """Ansible's options for reaching the sshd on port 2202, which only a proxy can."""
    (tmp_path / "known_hosts").write_text(
        served.known_hosts.read_text()
        + "".join(f"[127.0.0.1]:{port} {inner_key}\n" for port in (2201, 2202))
    )

    def options(given, config=""):
        (tmp_path / "config").write_text(
            f"{config}\nHost front\n HostName {served.address}\n"
            f"Host *\n User {served.user}\n IdentityFile {served.private_key}\n"
            f" IdentitiesOnly yes\n UserKnownHostsFile {tmp_path}/known_hosts\n"
        )
        variables = {
            "ansible_host": "127.0.0.1",
            "ansible_port": 2202,
            "ansible_ssh_args": f"-F {tmp_path}/config",
            "ansible_ssh_common_args": given.replace("CONFIG", f"{tmp_path}/config"),
        }
        return "-e", json.dumps(variables)

    return options


@pytest.mark.parametrize(
    ("given", "config"),
    [
        ("-J front,deploy@127.0.0.1:2201", ""),
        (
            "",
            "Match originalhost middle\n HostName 127.0.0.1\n Port 2201\n ProxyJump front\n"
            "Match originalhost 127.0.0.1\n ProxyJump middle",
        ),
        ("-o 'ProxyCommand=ssh -F CONFIG -W %h:%p %r@front'", ""),
    ],
    ids=["chain", "aliases", "command"],
)
def test_a_proxy_is_followed_and_again_after_a_drop(start, served, behind_proxy, given, config):
    with start(*behind_proxy(given, config)) as tunnel:
        assert version(tunnel.port) == served.api("/api/version")
        try:
            served.run(STOP_SSHD_AND_ITS_SESSIONS)
            tunnel.wait_for("Still trying")
        finally:
            served.run("systemctl reset-failed ssh; systemctl start ssh")
        assert version(tunnel.port) == served.api("/api/version")
        assert tunnel.interrupt() == 0


def test_a_jump_hosts_changed_key_is_refused_and_the_remedy_works(
    start, served, behind_proxy, inner_key, tmp_path
):
    arguments = behind_proxy("-J front,127.0.0.1:2201")
    known_hosts, earlier = tmp_path / "known_hosts", public_half(make_key(tmp_path / "earlier"))
    known_hosts.write_text(known_hosts.read_text().replace(f"2201 {inner_key}", f"2201 {earlier}"))
    with start(*arguments) as refused:
        assert (refused.wait(), refused.stdout) == (1, "")
        assert "[127.0.0.1]:2201 has changed" in refused.stderr

    subprocess.run(refused.stderr.splitlines()[-1], shell=True, check=True, env=without_agent())

    with start(*arguments) as tunnel:
        assert version(tunnel.port) == served.api("/api/version")


def contact(lab, host, arguments, *more):
    """Run ollama_connect alone."""
    playbook = lab.directory / "contact.yml"
    playbook.write_text(CONTACT)
    return lab.playbook(lab.inventory(host), playbook, *arguments, *more)


def test_the_playbook_and_the_tunnel_read_one_login(module_lab, served, behind_proxy, monkeypatch):
    arguments = behind_proxy("-J front")
    result = contact(module_lab, served, arguments).tasks[0].result

    monkeypatch.chdir(PROJECT)  # The run read this folder's ansible.cfg.
    found = find_host(served.name, [str(module_lab.inventory(served))], arguments)
    assert Login(**result["login"]) == found.login
    assert (result["become"], result["become_method"], result["is_local"]) == (True, "sudo", False)


def test_the_playbook_does_not_blame_the_host_for_an_unknown_jump_host(
    module_lab, served, behind_proxy, inner_key, tmp_path
):
    only_the_host = f"[127.0.0.1]:2202 {inner_key}\n"
    (tmp_path / "known_hosts").write_text(only_the_host)

    run = contact(module_lab, served, behind_proxy("-J front"), "-e", "accept=true")

    assert "does not trust the host key of a jump host" in run.failures[0]
    assert (tmp_path / "known_hosts").read_text() == only_the_host


def test_the_printed_ssh_command_opens_the_same_tunnel(start, served):
    with start("-e", "ansible_ssh_extra_args='-o RevokedHostKeys=/dev/null'") as refused:
        assert refused.wait() == 1
    command = shlex.split(refused.stderr.splitlines()[-1])
    port = int(command[3].partition(":")[0])

    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=without_agent()) as ssh:
        try:
            until(lambda: accepts(port))
            assert version(port) == served.api("/api/version")
        finally:
            ssh.kill()


@pytest.fixture
def agent():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        path = f"{folder}/agent"
        with subprocess.Popen(["ssh-agent", "-D", "-a", path]) as process:
            try:
                until(lambda: os.path.exists(path))
                yield path
            finally:
                process.kill()


def without_agent():
    return os.environ | {"SSH_AUTH_SOCK": ""}


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
