"""Print in the form that suits standard output."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence

from ollama_deploy.report.plain import columns


def print_json(fields: Mapping[str, object]) -> None:
    print(json.dumps(fields, indent=2))


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[int]
) -> None:
    if sys.stdout.isatty():
        from ollama_deploy.report.terminal import show_table

        show_table(headings, rows, right)
    else:
        print(*columns([headings, *rows], right), sep="\n")
