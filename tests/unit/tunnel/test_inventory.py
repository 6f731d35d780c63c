import subprocess
import sys
from pathlib import Path

import pytest

from ollama_deploy.errors import BadInputError
from ollama_deploy.ssh.tunnel.inventory import find_host

HOSTS = """
ollama:
  hosts:
    gpu: {ansible_host: "{{ address }}", ansible_port: "{{ 2200 + 1 }}"}
    spare: {ansible_ssh_common_args: "{{ unset }}"}
    odd: {ansible_port: ssh}
    twice: {ansible_host: a, ansible_ssh_host: b, ansible_user: c, ansible_ssh_user: d,
            ansible_password: "{{ 'sec' + 'ret' }}"}
    third: {ollama_host: "[::1]:9", ollama_environment: null}
pair:
  hosts: {gpu: null, third: null}
"""
GROUP = """
address: old.invalid
ollama_environment: {OLLAMA_HOST: "localhost:{{ 80 + 1 }}", OTHER: "{{ unset }}"}
"""


@pytest.fixture(autouse=True)
def inventory(tmp_path):
    (tmp_path / "inv" / "group_vars").mkdir(parents=True)
    (tmp_path / "inv" / "hosts.yml").write_text(HOSTS)
    (tmp_path / "inv" / "group_vars" / "ollama.yml").write_text(GROUP)


def test_templates_extra_vars_and_ansible_cfg_all_count():
    Path("ansible.cfg").write_text("[defaults]\nremote_user = me\nremote_port = 5\n")
    target = find_host("gpu", ["inv"], ["--extra-vars=address=new.invalid"])
    assert target.login.command() == ["ssh", "-C", "-p", "2201", "me@new.invalid"]
    assert str(target.bind) == "127.0.0.1:81"


def test_the_ssh_spellings_win_and_no_password_is_read():
    login = find_host("twice", ["inv"]).login
    assert login.command()[-1] == "d@b"
    assert "secret" not in repr(login)


def test_ollama_host_is_the_remote_end():
    assert str(find_host("third", ["inv"]).bind) == "[::1]:9"


def test_a_vault_needs_its_password():
    Path("password").write_text("secret")
    vaulted = Path("inv/group_vars/all.yml")
    vaulted.write_text("ansible_user: hidden\n")
    option = "--vault-password-file=password"
    encrypt = [sys.executable, "-m", "ansible", "vault", "encrypt", option, vaulted]
    subprocess.run(encrypt, stdin=subprocess.DEVNULL, capture_output=True, check=True)

    assert find_host("gpu", ["inv"], [option]).login.remote_user == "hidden"
    with pytest.raises(BadInputError, match="--ask-vault-pass"):
        find_host("gpu", ["inv"])


@pytest.mark.parametrize(
    ("host", "source", "message"),
    [
        ("-gpu", "inv", r"Did you mean 'gpu'\? Its hosts: gpu, spare, odd, twice, third"),
        ("pair", "inv", "several hosts: gpu, third"),
        ("spare", "inv", "'unset' is undefined"),
        ("odd", "inv", "'port'.*'ssh'"),
        ("gpu", "nowhere", "no inventory at 'nowhere'"),
        ("", "inv", "HOST is empty"),
    ],
)
def test_bad_input_is_explained(host, source, message):
    with pytest.raises(BadInputError, match=message):
        find_host(host, [source])
