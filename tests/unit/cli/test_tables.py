"""No table is wider than 80 columns, breaks a word or leaves one out."""

import re
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ollama_deploy.cli import status
from ollama_deploy.report.plain import columns, table
from ollama_deploy.ssh.fleet import HostOutcome
from tests.unit.status.test_command import STATUS

OWNED = "cost --price $1800 --lifetime 3y --power 400 --electricity 0.25 --tokens-per-second 50"
LINES = [
    "hardware",
    "models",
    "models --hardware t4 --ram 128GB --offload layers",
    "compare qwen3.6:35b --ram 16GB --offline",
    "compare deepseek-r1:671b --hardware t4 --offline",
    f"{OWNED} --api-price 2",
    f"{OWNED} --api-price 0.556",
    "cost qwen3:8b --offline --lifetime 3y --electricity 0.3 --api-price 9 --hardware rtx-4090",
    "status",
]


@pytest.fixture
def shown(command, monkeypatch):
    """The lines that a command prints at a width, without their styles. The host is simulated."""
    name = "gpu-server-17.inference.eu-central-1.example.org"
    host = HostOutcome(name, {"status": {"status": STATUS}, "preview": {"actions": ["pull x"]}})
    monkeypatch.setattr(status, "run_on_hosts", lambda *_: [host])

    def shown(line, width, in_terminal):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: in_terminal)
        monkeypatch.setenv("COLUMNS", str(width))
        return re.sub(r"\x1b\[[\d;]*m", "", command(line).out).splitlines()

    return shown


def words(lines):
    """A chart's bars are not words, and shrink with the width."""
    return Counter(word for line in lines for word in line.split() if word.strip("#="))


@pytest.mark.parametrize("line", LINES)
def test_80_columns_show_every_word_that_a_wide_screen_does(shown, line):
    wide = words(shown(line, 400, in_terminal=False))
    assert wide.total() > 20
    for in_terminal in (False, True):
        narrow = shown(line, 80, in_terminal)
        assert max(map(len, narrow)) <= 80
        assert words(narrow) == wide


@pytest.mark.parametrize(
    "line",
    [
        "plan qwen3:32b --source hf.co/unsloth/Qwen3-32B-128K-GGUF:UD-Q8_K_XL --hardware l40s",
        "plan gpt-oss:120b --hardware rtx-4090 --ram 64GB",
        "estimate gemma3:27b --hardware h100",
    ],
)
def test_so_do_the_tables_of_a_plan_and_an_estimate_in_a_terminal(shown, line):
    wide, narrow = (shown(f"{line} --offline", width, in_terminal=True) for width in (400, 80))
    assert max(map(len, narrow)) <= 80
    assert words(narrow) == words(wide)


WORD = st.text("abc-:/.", min_size=1, max_size=14)
TEXT = st.lists(WORD, max_size=12).map(" ".join)
ROW = st.tuples(st.text("abc-:/.", min_size=1, max_size=80), WORD, TEXT, WORD)


@given(st.lists(ROW, min_size=1, max_size=6))
def test_any_names_and_text_fit_if_a_word_of_each_column_does(rows):
    lines = table(rows, 80, right=[1])
    assert max(map(len, lines)) <= 80
    assert words(lines) == words(cell for row in rows for cell in row)
    assert table(rows, 400, right=[1]) == columns(rows, right=[1])


def test_a_screen_too_narrow_for_the_figures_still_gets_them_whole():
    rows = [("name", "112.0 GiB", "Q4_K_M")]
    assert table(rows, 10, right=[1]) == ["name", "  112.0 GiB  Q4_K_M"]
