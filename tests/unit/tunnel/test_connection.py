import socket
import subprocess
from contextlib import closing

import pytest

from ollama_deploy.errors import DeployError, NeedsSshError, SshUnreachableError
from ollama_deploy.ssh.endpoint import resolve
from ollama_deploy.ssh.tunnel.connection import SshConnection
from tests.unit.tunnel.sshd import make_key, public_half

ACCEPT_NEW = "-o StrictHostKeyChecking=accept-new"


def logs_in(login):
    with closing(SshConnection(resolve(login))) as connection:
        return connection.open().is_authenticated()


def test_a_hashed_entry_is_found(login, known_hosts):
    subprocess.run(["ssh-keygen", "-H", "-f", known_hosts], check=True, capture_output=True)
    assert "127.0.0.1" not in known_hosts.read_text()
    assert logs_in(login())


@pytest.mark.parametrize(
    ("name", "options"),
    [("box", "-o HostKeyAlias=box"), ("a,[127.0.0.?]:*", ""), ("127.0.0.1", "")],
)
def test_an_entry_is_found_by_any_name_that_ssh_takes(login, sshd, known_hosts, name, options):
    known_hosts.write_text(f"{name} {public_half(sshd.host_keys[0])} a comment\n")
    assert logs_in(login(options))


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_the_key_type_on_record_is_asked_for(login, sshd, known_hosts, tmp_path, kind):
    sshd.host_keys.append(make_key(tmp_path / kind, kind))
    known_hosts.write_text(f"[127.0.0.1]:{sshd.port} {public_half(tmp_path / kind)}\n")
    assert logs_in(login())


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
@pytest.mark.parametrize("options", [ACCEPT_NEW, "-o StrictHostKeyChecking=no"])
def test_a_changed_key_is_always_refused(login, sshd, tmp_path, options, kind):
    sshd.host_keys = [make_key(tmp_path / "new", kind)]
    with pytest.raises(DeployError, match=r"(?s)has changed.*ssh-keygen -R '\[127.0.0.1\]:"):
        logs_in(login(options))
    assert sshd.offered == []


def test_a_revoked_key_is_refused_though_it_is_known(login, sshd, known_hosts):
    with known_hosts.open("a") as file:
        file.write(f"@revoked * {public_half(sshd.host_keys[0])}\n")
    with pytest.raises(DeployError, match="@revoked"):
        logs_in(login(ACCEPT_NEW))


def test_a_certificate_authority_is_left_to_ssh(login, sshd, known_hosts):
    known_hosts.write_text(f"@cert-authority * {public_half(sshd.host_keys[0])}\n")
    with pytest.raises(NeedsSshError, match="certificate authority"):
        logs_in(login(ACCEPT_NEW))


@pytest.mark.parametrize("options", ["", "-o StrictHostKeyChecking=no"])
def test_an_unknown_host_is_refused(login, known_hosts, options):
    known_hosts.unlink()
    with pytest.raises(DeployError, match=r"(?s)not in known_hosts.*accept-new"):
        logs_in(login(options))
    assert not known_hosts.exists()


@pytest.mark.parametrize("hashing", ["yes", "no"])
def test_accept_new_records_the_key(login, known_hosts, hashing):
    known_hosts.write_text("# no line break")
    assert logs_in(login(f"{ACCEPT_NEW} -o HashKnownHosts={hashing}"))
    assert logs_in(login())
    assert ("127.0.0.1" in known_hosts.read_text()) == (hashing == "no")


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_each_named_key_is_tried(login, sshd, tmp_path, kind):
    sshd.authorized = make_key(tmp_path / kind, kind)
    assert logs_in(login(f"-i {sshd.authorized}"))


def test_a_locked_key_is_explained(login, sshd, tmp_path):
    sshd.authorized = make_key(tmp_path / "locked", passphrase="secret")
    with pytest.raises(NeedsSshError, match="locked has a passphrase"):
        logs_in(login(private_key_file=str(sshd.authorized)))


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "does not exist"), ("user key.pub", "not a private key")]
)
def test_a_wrong_key_file_is_explained(login, name, message):
    with pytest.raises(NeedsSshError, match=message):
        logs_in(login(private_key_file=name))


def test_a_password_login_is_left_to_ssh(login, sshd):
    sshd.methods = "password"
    with pytest.raises(NeedsSshError, match="only password"):
        logs_in(login())


@pytest.mark.parametrize(
    "option", ["BindAddress=127.0.0.1", "RevokedHostKeys=x", "ProxyUseFdpass=yes"]
)
def test_what_only_ssh_follows_is_not_ignored(login, option):
    with pytest.raises(NeedsSshError, match=f"does not follow {option.partition('=')[0]}"):
        logs_in(login(f"-o {option}"))


def test_a_key_that_could_not_be_kept_on_disk_still_binds_a_reconnection(login, sshd, tmp_path):
    forgetful = login(ssh_common_args=f"-F none -o UserKnownHostsFile=/dev/null {ACCEPT_NEW}")
    with closing(SshConnection(resolve(forgetful))) as connection:
        connection.open()
        sshd.host_keys = [make_key(tmp_path / "new")]
        with pytest.raises(DeployError, match="has changed"):
            connection.open()


def test_a_port_that_says_nothing_times_out(login):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute_login = login("-o ConnectTimeout=1", port=mute.getsockname()[1])
        with pytest.raises(SshUnreachableError, match="no SSH server answered"):
            logs_in(mute_login)
