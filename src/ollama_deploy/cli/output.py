"""Print in the form that suits standard output."""

import json
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from ollama_deploy.report.plain import WIDTH, table, wrapped


def width() -> int:
    """`COLUMNS`, or else the terminal's. A pipe gets 80, since it often ends in a pager."""
    return shutil.get_terminal_size().columns


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields, indent=2))


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int]
) -> None:
    if not rows:
        return
    if sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_table

        show_table(headings, rows, right)
    else:
        print(*table([headings, *rows], width(), right), sep="\n")


def print_text(lines: Iterable[str], notes: Iterable[str] = ()) -> None:
    """The sentences that go with a table."""
    for line in wrapped(lines, notes, min(width(), WIDTH)):
        print(line)
