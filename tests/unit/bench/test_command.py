"""The command with real Ansible, on hosts that cannot be reached."""

import pytest

from tests.unit.cli.conftest import command
from tests.unit.status.test_command import hosts

__all__ = ["command", "hosts"]


def test_each_unreachable_host_gets_its_line_and_fails_the_command(hosts, command):
    result = command("bench --quick -i hosts --json -e ollama_parallel=nonsense")

    assert (result.status, result.json["ok"]) == (1, False)
    assert [(host["name"], host["models"]) for host in result.json["hosts"]] == [
        ("b", []),
        ("a", []),
    ]
    assert "Connection refused" in result.json["hosts"][0]["problems"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i nowhere", "no inventory at 'nowhere'"),
        ("-i hosts --limit typo", "no hosts to target"),
        ("-i hosts --model {{x}}", "--model"),
    ],
)
def test_bad_input_is_refused(hosts, command, arguments, message):
    result = command(f"bench {arguments}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
