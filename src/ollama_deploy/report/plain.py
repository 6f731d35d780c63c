"""Lay out plain text."""

import textwrap
from collections.abc import Collection, Iterable, Sequence

WIDTH = 108


def wrapped(lines: Iterable[str], notes: Iterable[str] = ()) -> list[str]:
    """Break long lines at spaces only, so that names and paths stay whole."""
    return [
        piece
        for line in (*lines, *(f"Note: {note}" for note in notes))
        for piece in textwrap.wrap(
            line, WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
        )
    ]


def columns(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """
    >>> columns([("cache", "3 GiB"), ("weights", "70 GiB")], right=[1])
    ['cache     3 GiB', 'weights  70 GiB']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
