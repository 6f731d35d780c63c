"""Plain text: wrapped lines and aligned columns. No word is ever broken or cut."""

import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, zip_longest

WIDTH = 108
_GAP = "  "

Rows = Sequence[Sequence[str]]


def wrapped(lines: Iterable[str], notes: Iterable[str] = (), width: int = WIDTH) -> list[str]:
    return [
        piece
        for line in (*lines, *(f"Note: {note}" for note in notes))
        for piece in wrap(line, width, "    ")
    ]


def wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Break at spaces only, so that names and paths stay whole. `indent` is for later lines."""
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def columns(rows: Rows, right: Collection[int] = (), gap: str = _GAP) -> list[str]:
    """
    >>> columns([("cache", "3 GiB"), ("weights", "70 GiB")], right=[1])
    ['cache     3 GiB', 'weights  70 GiB']
    """
    widths = _widths(rows)
    return [
        gap.join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def table(rows: Rows, width: int, right: Collection[int] = ()) -> list[str]:
    """Columns within a width, in few lines.

    If narrower gaps are not enough, two columns give way: a long name in the first gets a line of
    its own, and the widest one of text wraps.

    >>> rows = [("a-very-long-name", "text"), ("a", "text"), ("b", "text that is wrapped")]
    >>> print(*table(rows, 16), sep="\\n")
    a-very-long-name
       text
    a  text
    b  text that is
       wrapped
    """
    widths = _widths(rows)
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - width
    if excess < len(widths):
        return columns(rows, right, _GAP if excess <= 0 else " ")
    wordy = (n for n in range(1, len(widths)) if n not in right and any(" " in r[n] for r in rows))
    prose = max(wordy, key=widths.__getitem__, default=0)

    def layout(from_names: int) -> tuple[int, int, list[str]]:
        """Its width and how hard it is to read, where a name above its row counts twice."""
        rooms = [widths[0] - from_names, *widths[1:]]
        if prose:
            rooms[prose] = max(widths[prose] - excess + from_names, 1)
        above, cells = zip(*(line for row in rows for line in _row_lines(row, rooms)), strict=True)
        lines = [*filter(None, chain(*zip(above, columns(cells, right), strict=True)))]
        return max(width, *map(len, lines)), len(lines) + sum(map(bool, above)), lines

    layouts = map(layout, range(min(excess, widths[0]), -1, -1))
    return min(layouts, key=lambda each: each[:2])[-1]


def _row_lines(row: Sequence[str], rooms: Sequence[int]) -> Iterator[tuple[str, Sequence[str]]]:
    """The cells of each line, after any name that has to go above them."""
    name, *rest = row
    above, beside = (name, "") if len(name) > rooms[0] else ("", name)
    cells = (wrap(c, rooms[n]) if len(c) > rooms[n] else [c] for n, c in enumerate(rest, 1))
    for line in zip_longest([beside], *cells, fillvalue=""):
        yield above, line
        above = ""


def _widths(rows: Rows) -> list[int]:
    return [max(map(len, column)) for column in zip(*rows, strict=True)]
