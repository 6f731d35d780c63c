import shlex

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.inventory.bind import Bind, parse_bind
from ollama_deploy.ssh.errors import NeedsSshError
from ollama_deploy.ssh.tunnel.login import CONNECTION_VARIABLES, Login
from ollama_deploy.ssh.tunnel.ssh_config import resolve


def login_with(**variables):
    return Login.from_variables("gpu", {f"ansible_{k}": v for k, v in variables.items()})


def test_what_the_inventory_leaves_out_is_left_to_ssh():
    assert login_with(port=None, user="").ssh_arguments() == ["gpu"]


def test_the_ssh_spellings_win_as_in_ansible():
    login = login_with(host="a", ssh_host="b", port=1, ssh_port="2", user="c", ssh_user="d")
    assert login.ssh_arguments() == ["-p", "2", "d@b"]


def test_no_password_is_read():
    assert not [name for name in CONNECTION_VARIABLES if "pass" in name]


@pytest.mark.parametrize("connection", ["local", "ansible.builtin.local"])
def test_a_local_connection_is_recognised(connection):
    assert login_with(connection=connection).is_local
    assert not login_with().is_local


def test_the_command_survives_a_shell():
    login = login_with(
        host="2001:db8::1",
        user="Ubuntu",
        private_key_file="/my keys/$(it's)",
        ssh_args="-o ControlMaster=auto -oControlPersist=60s",
        ssh_common_args="-o 'ProxyCommand=ssh -W %h:%p jump'\n",
    )
    words = shlex.split(login.forward_command(Bind(), 11435))
    assert words[:4] == ["ssh", "-N", "-L", "11435:127.0.0.1:11434"]
    assert words[8:] == [
        *("-i", "/my keys/$(it's)", "-o", "ProxyCommand=ssh -W %h:%p jump", "Ubuntu@2001:db8::1")
    ]


@pytest.mark.parametrize(
    ("bind", "end"),
    [("0.0.0.0:80", "127.0.0.1:80"), ("[::1]:81", "[::1]:81"), ("192.0.2.1", "192.0.2.1:11434")],
)
def test_the_remote_end_is_where_the_host_reaches_its_server(bind, end):
    assert shlex.split(login_with().forward_command(parse_bind(bind)))[3] == f"11434:{end}"


def test_an_address_is_never_an_option():
    assert login_with(host="-v").ssh_arguments() == ["--", "-v"]


@pytest.mark.parametrize(
    ("name", "value"), [("port", "ssh"), ("port", 70000), ("user", []), ("ssh_extra_args", "-o 'a")]
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(BadInputError, match=f"ansible_{name}"):
        login_with(**{name: value})


@pytest.mark.parametrize("option", ["-l late", "-o User=late", "-oUser=late"])
def test_the_inventory_beats_its_own_options_as_in_ansible(option):
    config = resolve(login_with(user="me", port=2200, ssh_common_args=f"-F none {option} -p 1"))
    assert (config.user, config.port) == ("me", 2200)


def test_the_ssh_configuration_fills_the_gaps(tmp_path):
    (tmp_path / "config").write_text(f"Include {tmp_path}/more\n")
    (tmp_path / "more").write_text(
        "Host gpu\n HostName 192.0.2.9\n User me\n"
        "Match host 192.0.2.9\n Port 2200\n IdentityFile ~/%r-%h\n IdentityAgent none\n"
    )
    config = resolve(login_with(ssh_args=f"-F {tmp_path}/config"))
    assert str(config) == "me@192.0.2.9 port 2200"
    assert config.identity_files == (tmp_path / "me-192.0.2.9",)


def test_the_examples_values_are_pointed_out():
    with pytest.raises(BadInputError, match=r"ansible_host \(vm.invalid\).*ansible_user"):
        resolve(login_with(host="vm.invalid", user="YOUR_LOGIN", ssh_args="-F none"))


def test_an_option_that_ssh_refuses_is_bad_input():
    with pytest.raises(BadInputError, match="nonsense"):
        resolve(login_with(ssh_args="-F none -o nonsense=1"))


@pytest.mark.parametrize("option", ["-J jump.invalid", "-o ProxyCommand=x", "-oRevokedHostKeys=x"])
def test_what_only_ssh_follows_is_not_ignored(option):
    with pytest.raises(NeedsSshError, match="does not follow"):
        resolve(login_with(ssh_args=f"-F none {option}"))
