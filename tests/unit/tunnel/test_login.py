import shlex
from dataclasses import asdict

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.login import Login, forward_command


def login_with(**options):
    return Login("gpu", **options)


def test_what_the_inventory_leaves_out_is_left_to_ssh():
    assert login_with(port=None, remote_user="").command() == ["ssh", "gpu"]


@pytest.mark.parametrize("connection", ["local", "ansible.builtin.local"])
def test_a_local_connection_is_recognised(connection):
    assert login_with(connection=connection).is_local
    assert not login_with().is_local


@pytest.mark.parametrize("connection", ["local", "community.docker.docker"])
def test_only_an_ssh_connection_has_a_command(connection):
    assert forward_command({"name": "gpu", "connection": connection}, Bind()) is None


def test_the_command_survives_a_shell():
    login = login_with(
        host="2001:db8::1",
        remote_user="Ubuntu",
        private_key_file="/my keys/$(it's)",
        ssh_args="-o ControlMaster=auto -oControlPersist=60s",
        ssh_common_args="-o 'ProxyCommand=ssh -W %h:%p jump'\n",
    )
    words = shlex.split(forward_command(asdict(login), Bind(), 11435))
    assert words[:4] == ["ssh", "-N", "-L", "11435:127.0.0.1:11434"]
    assert words[8:] == [
        *("-i", "/my keys/$(it's)", "-o", "ProxyCommand=ssh -W %h:%p jump", "Ubuntu@2001:db8::1")
    ]


@pytest.mark.parametrize(
    ("bind", "end"),
    [("0.0.0.0:80", "127.0.0.1:80"), ("[::1]:81", "[::1]:81"), ("192.0.2.1", "192.0.2.1:11434")],
)
def test_the_remote_end_is_where_the_host_reaches_its_server(bind, end):
    assert shlex.split(forward_command({"name": "gpu"}, parse_bind(bind)))[3] == f"11434:{end}"


def test_an_address_is_never_an_option():
    assert login_with(host="-v").command() == ["ssh", "--", "-v"]


@pytest.mark.parametrize(("name", "value"), [("port", 70000), ("ssh_extra_args", "-o 'a")])
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(BadInputError, match=f"ansible_{name}"):
        login_with(**{name: value}).command()


@pytest.mark.parametrize("option", ["-l late", "-o User=late", "-oUser=late"])
def test_the_inventory_beats_its_own_options_as_in_ansible(option):
    config = resolve(
        login_with(remote_user="me", port=2200, ssh_common_args=f"-F none {option} -p 1")
    )
    assert str(config) == "me@gpu port 2200"


def test_the_ssh_configuration_fills_the_gaps(tmp_path):
    (tmp_path / "config").write_text(f"Include {tmp_path}/more\n")
    (tmp_path / "more").write_text(
        "Host gpu\n HostName 192.0.2.9\n User me\n"
        "Match host 192.0.2.9\n Port 2200\n IdentityFile ~/%r-%h\n IdentityAgent none\n"
    )
    config = resolve(login_with(ssh_args=f"-F {tmp_path}/config"))
    assert str(config) == "me@192.0.2.9 port 2200"
    assert config.expand(config["IdentityFile"]) == "~/me-192.0.2.9"


def test_the_examples_values_are_pointed_out():
    with pytest.raises(BadInputError, match=r"ansible_host \(vm.invalid\).*ansible_user"):
        resolve(login_with(host="vm.invalid", remote_user="YOUR_LOGIN", ssh_args="-F none"))


def test_an_option_that_ssh_refuses_is_bad_input():
    with pytest.raises(BadInputError, match="nonsense"):
        resolve(login_with(ssh_args="-F none -o nonsense=1"))


JUMP_HOSTS = """
Host gpu
  ProxyJump %r@inner
Host inner
  HostName 192.0.2.2
  ProxyJump outer
Host outer
  HostName 192.0.2.1
  Port 2201
Host here
  ProxyJump there
Host there
  ProxyJump here
Host *
  User usual
"""


@pytest.mark.parametrize("flag", ["-F ", "-F", "-F none -CF "])
@pytest.mark.parametrize(
    ("option", "jump_hosts"),
    [
        ("", ["usual@192.0.2.1 port 2201", "me@192.0.2.2 port 22"]),
        ("-J none", []),
        ("-J a@b@outer:5", ["a@b@192.0.2.1 port 5"]),
        (
            "-J 192.0.2.3,[::1],u@[::2]:7",
            ["usual@192.0.2.3 port 22", "usual@::1 port 22", "u@::2 port 7"],
        ),
        ("-o ProxyJump=ssh://u@outer:9,inner", ["u@192.0.2.1 port 9", "usual@192.0.2.2 port 22"]),
    ],
)
def test_jump_hosts_are_read_as_ssh_reads_them(tmp_path, flag, option, jump_hosts):
    (tmp_path / "config").write_text(JUMP_HOSTS)
    login = login_with(remote_user="me", port=8, ssh_common_args=f"{flag}config {option}")
    expected = [f"the jump host {host}" for host in jump_hosts]
    assert [str(hop) for hop in resolve(login).hops()] == [*expected, "me@gpu port 8"]


def test_a_circle_of_jump_hosts_is_bad_input(tmp_path):
    (tmp_path / "config").write_text(JUMP_HOSTS)
    with pytest.raises(BadInputError, match="circle"):
        resolve(login_with(host="here", ssh_args="-F config")).hops()
