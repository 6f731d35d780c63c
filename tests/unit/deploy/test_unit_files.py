"""Unit files in a temporary folder, read by the real systemd-analyze as an unreloaded edit is."""

import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.ollama_deploy.core.plugins.module_utils import systemd, unit_files
from ansible_collections.ollama_deploy.core.plugins.module_utils.system import attempt

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")

OVERRIDE = "ollama.service.d/override.conf"
OURS = "ollama.service.d/override.ollama-deploy.conf"
LATER = "ollama.service.d/zz.conf"


@pytest.fixture
def read(tmp_path, monkeypatch):
    def in_the_folder(*command, env=None, **options):
        if command[0] == "systemctl":  # The controller's own manager has no part in this.
            return subprocess.CompletedProcess(command, 1, "")
        env["SYSTEMD_UNIT_PATH"] += str(tmp_path)  # in place of the usual folders
        return attempt(*command, env=env, **options)

    monkeypatch.setattr(systemd, "attempt", in_the_folder)
    monkeypatch.setattr(systemd, "UNIT_DIRS", [tmp_path])
    monkeypatch.setattr(systemd, "RELOAD_MARK", tmp_path / "never")
    monkeypatch.setattr(unit_files, "DROP_IN", tmp_path / OURS)
    (tmp_path / "ollama.service").write_text("[Service]\nExecStart=/usr/bin/ollama serve\n")

    def read(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return unit_files.read_unit()

    return read


def service(*lines):
    return "\n".join(["[Service]", *lines, ""])


def by_hand(unit):
    facts = (found for found in unit.facts()["assignments"] if not found["ours"])
    return {f["name"]: (f["value"], Path(f["file"]).name, f["beats_ours"]) for f in facts}


@pytest.mark.parametrize(
    ("text", "environment"),
    [
        ('[Service]\nEnvironment="A=x y" B=2', {"A": "x y", "B": "2"}),
        ('[Service]\r\n  Environment = A="x y"\r\n', {"A": "x y"}),
        ("[Service]\nEnvironment=A=/my models", {"A": "/my"}),
        ("[Service]\nEnvironment=A=1 \\\n# why\n  B=50%%", {"A": "1", "B": "50%"}),
        ("[Service]\nEnvironment=A=1\nEnvironment=\nEnvironment=B=2", {"B": "2"}),
        ("[Service]\nEnvironment=A=%S/%N\\x20x", {"A": "/var/lib/ollama x"}),
        ("[Service]\nEnvironment=A=1 B=2 C=3\nUnsetEnvironment=A B=2 C=4", {"C": "3"}),
        ("Environment=A=1", {}),
        ("[Unit]\nEnvironment=A=1", {}),
        ('[Service]\nEnvironment="A=1', {}),
    ],
)
def test_only_what_systemd_obeys_is_read(read, text, environment):
    assert read({OVERRIDE: text}).environment == environment


def test_a_value_beneath_ours_is_known_with_its_file_and_its_specifiers_expanded(read):
    unit = read(
        {
            "service.d/all.conf": service("Environment=OLLAMA_KEEP_ALIVE=1h"),
            OVERRIDE: service("Environment=OLLAMA_MODELS=%S/%N 'OLLAMA_HOST=\"0.0.0.0\"'"),
            OURS: service("Environment=OLLAMA_MODELS=/a OLLAMA_HOST=::1 OLLAMA_MAX_QUEUE=1"),
            LATER: service("Environment=OLLAMA_MAX_QUEUE=2"),
        }
    )
    assert by_hand(unit) == {
        "OLLAMA_KEEP_ALIVE": ("1h", "all.conf", False),
        "OLLAMA_MODELS": ("/var/lib/ollama", "override.conf", False),
        "OLLAMA_HOST": ("0.0.0.0", "override.conf", False),
        "OLLAMA_MAX_QUEUE": ("2", "zz.conf", True),
    }
    assert unit.environment["OLLAMA_MODELS"] == "/a"


def test_an_environment_file_wins_and_only_harmless_values_leave_the_host(read, tmp_path):
    unit = read(
        {
            "a.env": 'OLLAMA_DEBUG="1"\nOLLAMA_LOGIN=hunter2\nHTTPS_PROXY=me:hunter2@proxy\n',
            OVERRIDE: service(f"EnvironmentFile=-{tmp_path}/*.env", "Environment=OLLAMA_DEBUG=0"),
        }
    )
    assert by_hand(unit)["OLLAMA_DEBUG"] == ("1", "a.env", True)
    assert "hunter2" not in str(unit.facts())


def test_what_would_undo_our_settings_is_reported(read, tmp_path):
    files = {OVERRIDE: service("UnsetEnvironment=OLLAMA_HOST"), LATER: service("Environment=")}
    facts = read(files | {OURS: service("UnsetEnvironment=OLLAMA_VULKAN")}).facts()
    assert [found["name"] for found in facts["unit_unset"]] == ["OLLAMA_HOST"]
    assert facts["unit_emptied"] == {"Environment": str(tmp_path / LATER)}


def test_a_wrapper_is_someones_own_command_and_names_the_binary(read, tmp_path):
    unit = read(
        {
            "start": "#!/bin/sh\n# /old/ollama serve\nnice /opt/ollama/bin/ollama serve\n",
            OVERRIDE: service("ExecStart=", f"ExecStart={tmp_path}/start", "User=me"),
        }
    )
    assert (unit.binary, unit.user) == ("/opt/ollama/bin/ollama", "me")
    assert unit.commands == [f"ExecStart in {tmp_path / OVERRIDE}"]


@pytest.mark.parametrize("is_masked", [False, True])
def test_drop_ins_count_although_the_unit_is_absent_or_masked(read, tmp_path, is_masked):
    (tmp_path / "ollama.service").unlink()
    if is_masked:
        (tmp_path / "ollama.service").symlink_to("/dev/null")
    unit = read({OVERRIDE: service("Environment=OLLAMA_MODELS=/srv/models")})
    assert (unit.exists, unit.facts()["unit_masked"], unit.user) == (is_masked, is_masked, "ollama")
    assert unit.environment == {"OLLAMA_MODELS": "/srv/models"}


def test_a_unit_that_systemd_refuses_is_reported(read):
    assert read({OVERRIDE: service("ExecStart=/bin/second")}).facts()["unit_is_invalid"]


def test_the_caps_of_every_slice_above_the_unit_are_found(read):
    limited = service("Slice=ai-chat.slice", "MemoryHigh=1G", "MemoryMax=infinity")
    read({OVERRIDE: limited, "ai.slice": "[Slice]\nMemoryMax=2G\n"})
    assert systemd.memory_caps("ollama.service") == [
        {"setting": "MemoryHigh", "unit": "ollama.service", "size_bytes": 1 << 30},
        {"setting": "MemoryMax", "unit": "ai.slice", "size_bytes": 2 << 30},
    ]


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("A = x y  \n#B=1\n;C=1\nexport D=1", {"A": "x y"}),
        ("A=1 # why\nB=it's", {"A": "1 # why", "B": "it's"}),
        ('A="x\\"\\$\\n"\nB=\'$a\\\'\r\n', {"A": 'x"$\\n', "B": "$a\\"}),
        ('A="x\nB=y"\nC=a\\\nb', {"A": "x\nB=y", "C": "ab"}),
    ],
)
def test_an_environment_file_is_not_read_as_a_shell_would(text, variables):
    assert unit_files.read_environment_file(text) == variables
