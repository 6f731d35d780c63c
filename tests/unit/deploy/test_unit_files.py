"""Reading a hand-written unit as systemd does."""

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import unit_files
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import without_credentials


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(unit_files, "UNIT_DIRS", [tmp_path])
    (tmp_path / "ollama.service").write_text("[Service]\nExecStart=/usr/bin/ollama serve\n")
    (tmp_path / "ollama.service.d").mkdir()

    def read(text):
        (tmp_path / "ollama.service.d/override.conf").write_text(text)
        return unit_files.read_unit()

    return read


@pytest.mark.parametrize(
    ("text", "environment"),
    [
        ('[Service]\nEnvironment="A=x y" B=2', {"A": "x y", "B": "2"}),
        ('[Service]\r\n  Environment = A="x y"\r\n', {"A": "x y"}),
        ("[Service]\nEnvironment=A=/my models", {"A": "/my"}),
        ("[Service]\nEnvironment=A=1 \\\n# why\n  B=50%%", {"A": "1", "B": "50%"}),
        ("[Service]\nEnvironment=A=1\nEnvironment=\nEnvironment=B=2", {"B": "2"}),
        ("Environment=A=1", {}),
        ("[Unit]\nEnvironment=A=1", {}),
        ('[Service]\nEnvironment="A=1', {}),
    ],
)
def test_only_what_systemd_obeys_is_read(read, text, environment):
    assert read(text).environment == environment


def test_an_environment_file_wins_and_only_tuning_leaves_the_host(read, tmp_path):
    (tmp_path / "env").write_text('OLLAMA_DEBUG="1"\nOLLAMA_API_KEY=hunter2\nHTTPS_PROXY=hunter2\n')
    unit = read(f"[Service]\nEnvironmentFile=-{tmp_path}/env\nEnvironment=OLLAMA_DEBUG=0")
    facts = {found.name: found.facts() for found in unit.assignments}
    assert (facts["OLLAMA_DEBUG"]["value"], facts["OLLAMA_DEBUG"]["beats_ours"]) == ("1", True)
    assert "hunter2" not in str(facts)


@pytest.mark.parametrize("url", ["http://me:hunter2@a:1", "me:hunter2@a", "http://hunter2@a"])
def test_credentials_are_removed_from_log_lines(url):
    assert "hunter2" not in without_credentials(f"env=map[HTTPS_PROXY:{url} NO_PROXY:]")
