import pytest

from ollama_deploy.ssh.login import Login
from tests.unit.tunnel.sshd import JumpSshd, Sshd, make_key, public_half


@pytest.fixture(autouse=True)
def no_real_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", "")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sshd(tmp_path):
    server = Sshd(make_key(tmp_path / "host_key"), make_key(tmp_path / "user key"))
    yield server
    server.close()


@pytest.fixture
def known_hosts(tmp_path, sshd):
    file = tmp_path / "known hosts"
    file.write_text(f"[127.0.0.1]:{sshd.port} {public_half(sshd.host_keys[0])}\n")
    return file


@pytest.fixture
def jump(tmp_path):
    server = JumpSshd(make_key(tmp_path / "jump_host_key"), make_key(tmp_path / "jump_user_key"))
    yield server
    server.close()


@pytest.fixture
def ssh_config(tmp_path, jump):
    """Describes the host `jump`, which has its own key and its own known_hosts."""
    known_hosts, file = tmp_path / "jump_known_hosts", tmp_path / "ssh config"
    known_hosts.write_text(f"[127.0.0.1]:{jump.port} {public_half(jump.host_keys[0])}\n")
    file.write_text(
        f"Host jump\n HostName 127.0.0.1\n Port {jump.port}\n User hop\n"
        f" IdentityFile {jump.authorized}\n UserKnownHostsFile {known_hosts}\n"
    )
    return file


@pytest.fixture
def variables(sshd, known_hosts):
    return {
        "ansible_host": "127.0.0.1",
        "ansible_port": sshd.port,
        "ansible_user": "deploy",
        "ansible_ssh_private_key_file": str(sshd.authorized),
        "ansible_ssh_common_args": (
            f"-F none -o GlobalKnownHostsFile=none -o 'UserKnownHostsFile=\"{known_hosts}\"'"
        ),
    }


@pytest.fixture
def login(variables):
    def build(options="", **overrides):
        given = {
            "host": variables["ansible_host"],
            "port": variables["ansible_port"],
            "remote_user": variables["ansible_user"],
            "private_key_file": variables["ansible_ssh_private_key_file"],
            "ssh_common_args": variables["ansible_ssh_common_args"],
            "ssh_extra_args": options,
        }
        return Login("gpu", **given | overrides)

    return build
