"""Proxies between simulated servers. tests/integration/test_tunnel.py has them with real sshds."""

import os
import sys
import time
from contextlib import closing, suppress

import pytest
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, OPEN_FAILED_CONNECT_FAILED

from ollama_deploy.errors import DeployError, NeedsSshError, SshUnreachableError
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.tunnel.connection import SshConnection
from tests.unit.tunnel.sshd import make_key, public_half

# Like netcat, but it notes how it was started, and outlives its input as a careless proxy might.
RELAY = """
import os, select, socket, sys, time
with open("started", "w") as note:
    print(os.getpid(), os.environ["SSH_AUTH_SOCK"], *sys.argv[3:], file=note)
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
other_end = {0: link.fileno(), link.fileno(): 1}
while chunk := os.read(source := select.select(other_end, [], [])[0][0], 32768):
    os.write(other_end[source], chunk)
time.sleep(120)
"""


def logs_in(login):
    with closing(SshConnection(resolve(login))) as connection:
        return connection.open().is_authenticated()


@pytest.fixture
def through_jump(login, ssh_config):
    return login(f"-F '{ssh_config}' -J jump")


@pytest.fixture
def relay(tmp_path):
    (tmp_path / "relay.py").write_text(RELAY)
    return f"{sys.executable} ~/relay.py %h %p"


def test_each_hop_gets_only_its_own_key(through_jump, jump, sshd):
    assert logs_in(through_jump)
    assert jump.destinations == [("127.0.0.1", sshd.port)]
    assert set(jump.offered) == {public_half(jump.authorized)}
    assert set(sshd.offered) == {public_half(sshd.authorized)}


@pytest.mark.parametrize("hop", ["jump", "sshd"])
def test_each_hops_host_key_is_checked_before_its_login(through_jump, tmp_path, request, hop):
    server = request.getfixturevalue(hop)
    server.host_keys = [make_key(tmp_path / "new")]
    with pytest.raises(DeployError, match=rf"\]:{server.port} has changed"):
        logs_in(through_jump)
    assert server.offered == []


def test_the_hosts_accept_new_does_not_cover_its_jump_host(login, ssh_config, tmp_path):
    (tmp_path / "jump_known_hosts").unlink()
    with pytest.raises(DeployError, match=r"(?s)not in known_hosts.* -- jump true"):
        logs_in(login(f"-F '{ssh_config}' -J jump -o StrictHostKeyChecking=accept-new"))


def test_a_jump_host_that_refuses_the_login_is_named(through_jump, jump, sshd):
    jump.authorized = sshd.authorized
    with pytest.raises(NeedsSshError, match=r"(?s)the jump host hop@.*User and IdentityFile"):
        logs_in(through_jump)


def test_a_jump_host_that_is_down_is_named(through_jump, jump):
    jump.close()
    with pytest.raises(SshUnreachableError, match=r"the jump host hop@.*ProxyJump"):
        logs_in(through_jump)


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (OPEN_FAILED_CONNECT_FAILED, SshUnreachableError, "deploy@.*the jump host reports"),
        (OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, DeployError, "forbidden by the jump host hop@"),
    ],
)
def test_only_a_forbidden_jump_is_final(through_jump, jump, answer, kind, message):
    jump.forwarding = answer
    with pytest.raises(DeployError, match=message) as raised:
        logs_in(through_jump)
    assert raised.type is kind


def test_a_proxy_command_gets_its_tokens_and_is_ended(login, relay, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", "usual")
    options = f"-o 'ProxyCommand={relay} %r %n 100%%' -o HostName=127.0.0.1 -o IdentityAgent=none"

    with closing(SshConnection(resolve(login(options, host="alias")))) as connection:
        connection.open()
        assert connection.open().is_authenticated()

    pid, *noted = (tmp_path / "started").read_text().split()
    assert noted == ["usual", "deploy", "alias", "100%"]
    deadline = time.monotonic() + 30
    with suppress(ProcessLookupError):
        while True:
            os.kill(int(pid), 0)
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_the_host_key_is_checked_behind_a_proxy_command(login, relay, sshd, tmp_path):
    sshd.host_keys = [make_key(tmp_path / "new")]
    with pytest.raises(DeployError, match="has changed"):
        logs_in(login(f"-o 'ProxyCommand={relay}'"))


def test_a_jump_host_may_have_a_proxy_command(through_jump, ssh_config, relay, tmp_path):
    ssh_config.write_text(f"{ssh_config.read_text()} ProxyCommand {relay} %r\n")
    assert logs_in(through_jump)
    assert (tmp_path / "started").read_text().split()[-1] == "hop"


def test_a_proxy_command_that_fails_is_heard_and_named(login, capfd):
    with pytest.raises(SshUnreachableError, match="ProxyCommand too: no-such-proxy %h") as raised:
        logs_in(login("-o 'ProxyCommand=no-such-proxy %h'"))
    assert "in time" not in str(raised.value)
    assert "no-such-proxy" in capfd.readouterr().err
