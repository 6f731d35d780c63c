import pytest

from ollama_deploy.ssh.tunnel.login import Login
from tests.unit.tunnel.sshd import Sshd, make_key, public_half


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
        given = variables | {"ansible_ssh_extra_args": options} | overrides
        return Login.from_variables("gpu", given)

    return build
