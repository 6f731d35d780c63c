import random
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from paramiko.common import (
    OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED,
    OPEN_FAILED_CONNECT_FAILED,
    OPEN_SUCCEEDED,
)

from ollama_deploy.cli.tunnel import listen
from ollama_deploy.errors import DeployError
from tests.unit.tunnel.process import Tunnel
from tests.unit.tunnel.sshd import make_key


@pytest.fixture
def start(tmp_path, variables):
    def start(*arguments, **overrides):
        inventory = tmp_path / "hosts.yml"
        inventory.write_text(yaml.safe_dump({"all": {"hosts": {"gpu": variables | overrides}}}))
        if "--local-port" not in arguments:
            with listen([0]) as free:  # The usual ports are left to the test that is about them.
                arguments += ("--local-port", free.getsockname()[1])
        return Tunnel(tmp_path, "gpu", "-i", inventory, *arguments)

    return start


def dial(tunnel):
    return socket.create_connection(("127.0.0.1", tunnel.port), timeout=30)


def echo(client, data=b"hello"):
    client.sendall(data)
    return client.recv(len(data))


def test_bytes_pass_at_once_whole_and_on_many_connections(start, sshd):
    with start("-e", "ollama_host=0.0.0.0:8080") as tunnel, dial(tunnel) as idle:
        assert echo(idle, b"x") == b"x"
        upload = random.randbytes(6_000_000)  # Several times SSH's window.
        with dial(tunnel) as busy, ThreadPoolExecutor() as pool:
            download = pool.submit(busy.makefile("rb").read)
            busy.sendall(upload)
            busy.shutdown(socket.SHUT_WR)
            assert download.result() == upload
        assert echo(idle) == b"hello"
        assert set(sshd.destinations) == {("127.0.0.1", 8080)}
        assert f"Ollama API:  http://127.0.0.1:{tunnel.port}\n" in tunnel.stdout
        assert (tunnel.interrupt(), tunnel.stderr) == (0, "")


def test_a_silent_link_is_replaced_and_a_waiting_request_goes_through(start, sshd):
    with start(ansible_ssh_extra_args="-o ServerAliveInterval=1") as tunnel, dial(tunnel) as old:
        assert echo(old) == b"hello"
        sshd.go_silent()
        with dial(tunnel) as new:
            assert echo(new) == b"hello"
        assert old.recv(1) == b""
        assert "Reconnecting" in tunnel.stderr


@pytest.mark.parametrize("fault", ["go_silent", "drop"])
def test_a_lost_jump_host_is_reached_again(start, sshd, jump, ssh_config, fault):
    options = f"-F '{ssh_config}' -J jump -o ServerAliveInterval=1"
    with start(ansible_ssh_extra_args=options) as tunnel, dial(tunnel) as old:
        assert echo(old) == b"hello"
        getattr(jump, fault)()
        tunnel.wait_for("Reconnected")
        with dial(tunnel) as new:
            assert echo(new) == b"hello"
        assert jump.destinations == [("127.0.0.1", sshd.port)] * 2
        assert tunnel.interrupt() == 0


def test_a_key_that_changes_during_a_drop_ends_the_tunnel(start, sshd, tmp_path):
    with start() as tunnel:
        assert tunnel.port
        sshd.host_keys = [make_key(tmp_path / "new")]
        sshd.drop()
        assert tunnel.wait() == 1
        assert "has changed" in tunnel.stderr


def test_ctrl_c_works_while_the_host_is_away(start, sshd):
    with start() as tunnel:
        assert tunnel.port
        sshd.close()
        tunnel.wait_for("Still trying")
        assert tunnel.interrupt() == 0


def test_a_server_that_is_down_is_reported_and_may_come_up(start, sshd):
    sshd.forwarding = OPEN_FAILED_CONNECT_FAILED
    with start() as tunnel:
        with dial(tunnel) as client:
            assert client.recv(1) == b""
        assert "Nothing answers at 127.0.0.1:11434 on the host" in tunnel.stderr
        sshd.forwarding = OPEN_SUCCEEDED
        with dial(tunnel) as client:
            assert echo(client) == b"hello"


def test_a_host_that_forbids_forwarding_is_a_failure(start, sshd):
    sshd.forwarding = OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
    with start() as tunnel:
        assert (tunnel.wait(), tunnel.stdout) == (1, "")
        assert "AllowTcpForwarding" in tunnel.stderr


def test_a_setting_that_only_ssh_follows_gets_the_ssh_command(start, sshd):
    with start(ansible_ssh_extra_args="-b 127.0.0.1") as tunnel:
        assert (tunnel.wait(), tunnel.stdout) == (1, "")
        words = shlex.split(tunnel.stderr.splitlines()[-1])
        assert words[:3] == ["ssh", "-N", "-L"]
        assert words[-3:] == ["-b", "127.0.0.1", "deploy@127.0.0.1"]
        assert str(sshd.authorized) in words


def test_a_chosen_port_that_is_taken_is_a_failure(start):
    with listen([0]) as taken, start("--local-port", taken.getsockname()[1]) as tunnel:
        assert tunnel.wait() == 1
        assert "is in use" in tunnel.stderr


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("ansible_connection=local", "needs no tunnel"),
        ("ansible_host", "KEY=VALUE"),
        ("@absent.yml", "names no file"),
    ],
)
def test_bad_input_exits_with_2(start, extra, message):
    with start("-e", extra) as tunnel:
        assert (tunnel.wait(), tunnel.stdout) == (2, "")
        assert message in tunnel.stderr


def test_the_listener_takes_the_first_free_port_on_loopback():
    with listen([0]) as taken:
        port = taken.getsockname()[1]
        with listen([port, 0]) as listener:
            assert listener.getsockname()[0] == "127.0.0.1"
            assert listener.getsockname()[1] != port
        with pytest.raises(DeployError, match="--local-port"):
            listen([port])


def test_other_commands_do_not_load_paramiko():
    code = "import sys, ollama_deploy.cli.app; print('paramiko' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
