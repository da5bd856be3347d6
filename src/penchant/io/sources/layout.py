"""Where the table starts among a file's first rows, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from penchant.data.column_names import is_known_name, plain
from penchant.data.read_options import Detected

Cells = Sequence[str]

_MAX_ROWS_ABOVE = 50
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/TZe+-]*")


@dataclass(frozen=True)
class Hints:
    """What the user said about a file."""

    encoding: str | None = None
    header: bool | None = None
    names: Collection[str] = ()
    """Column names that they gave, which help to find the header."""
    decimal: Literal[".", ","] | None = None
    is_log: bool = True
    earlier: Detected | None = None
    """The table of the fit that this file follows."""
    earlier_encoding: str | None = None
    earlier_header: bool | None = None


@dataclass(frozen=True)
class Layout:
    first_row: int
    """The position of the first row of data."""
    columns: list[str]
    has_header: bool
    known_names: int
    rows_above: int
    """How many rows that are not blank were skipped."""

    def notes(self, name: str) -> tuple[str, ...]:
        lines = "the line" if self.rows_above == 1 else f"{self.rows_above} lines"
        return (f"{name}: skipped {lines} above the table.",) if self.rows_above else ()


def usual_width(rows: Sequence[Cells]) -> tuple[int, float]:
    """The commonest length, above 1, of the rows that are not blank, and the share that have it."""
    lengths = Counter(len(row) for row in rows if any(row))
    width = max(lengths, key=lambda length: (length > 1, lengths[length], length), default=0)
    return width, lengths[width] / max(lengths.total(), 1)


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _known_names(rows: Sequence[Cells], position: int, given: Collection[str]) -> int:
    """How many of a row's cells are usual column names; 0 if it reads like data all the same."""
    row = rows[position]
    known = [n for n, cell in enumerate(row) if cell and (plain(cell) in given or is_known_name(cell))]
    numbers = [n for n, cell in enumerate(row) if _NUMBER_OR_DATE.fullmatch(cell)]
    if numbers and any(
        len(above) == len(row) and _NUMBER_OR_DATE.fullmatch(above[numbers[0]]) for above in rows[:position]
    ):
        return 0
    if len(known) == 1:
        repeats = any(
            other != row and other[known[0] : known[0] + 1] == [row[known[0]]]
            for other in rows[position + 1 :]
        )
        is_label = _filled(row) <= 2 and any(
            _filled(other) > 2 or _has_digit(row[-1]) for other in rows[position:]
        )
        if repeats or is_label or (known[0] > 0 and any(map(_has_digit, row))):
            return 0
    return len(known)


def _reads_like_header(first: Cells, rest: Sequence[Cells], by_words_alone: bool) -> bool:
    """For a row with no usual name in it: whether it differs in kind from the rows below."""
    if any(_NUMBER_OR_DATE.fullmatch(cell) for cell in first):
        return False
    below = [[row[n] for row in rest if n < len(row) and row[n]] for n in range(len(first))]
    if any(cell in column for cell, column in zip(first, below, strict=True)):
        return False
    if any(column and all(map(_NUMBER_OR_DATE.fullmatch, column)) for column in below):
        return True
    return by_words_alone and not any(map(_has_digit, first))


def find_layout(rows: Sequence[Cells], hints: Hints) -> Layout:
    """`rows` are the file's first rows, with spaces stripped from each cell."""
    width, _ = usual_width(rows)
    given = {plain(name) for name in hints.names}
    top = range(min(len(rows), _MAX_ROWS_ABOVE))
    known = [0 if hints.header is False else _known_names(rows, position, given) for position in top]
    had_header = hints.earlier is None or hints.earlier.has_header
    if hints.header is None and not had_header:
        known = [count * (count > 1) for count in known]
    elif hints.header is None and hints.earlier:
        columns = list(hints.earlier.columns)
        known = [len(columns) if any(rows[n]) and _distinct(rows[n]) == columns else known[n] for n in top]
    if any(known):
        start, has_header = next(n for n in top if known[n] >= min(max(known), 2)), True
    else:
        # A title fills one cell; a line such as "Exported,today" is words, and shorter than the rest.
        in_table = [
            _filled(rows[n]) >= min(width, 2) and (len(rows[n]) >= width or _has_digit(rows[n][0]))
            for n in top
        ]
        start = in_table.index(True) if any(in_table) else 0
        guessed = (
            bool(rows)
            and hints.earlier_header is not False
            and _reads_like_header(rows[start], rows[start + 1 :], had_header)
        )
        has_header = guessed if hints.header is None else hints.header
    names = rows[start] if has_header and rows else [""] * max(map(len, rows[start:]), default=0)
    rows_above = sum(any(row) for row in rows[:start])
    return Layout(start + has_header, _distinct(names), has_header, max(known, default=0), rows_above)


def _distinct(names: Cells) -> list[str]:
    seen: Counter[str] = Counter()
    distinct = []
    for position, cell in enumerate(names, 1):
        name = " ".join(cell.split()) or f"column_{position}"
        distinct.append(f"{name}_duplicated_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return distinct


def is_header(cells: pl.Series, name: str) -> pl.Series:
    """Which cells repeat their column's name, as where files were joined end to end."""
    return cells.str.strip_chars(' \ufeff"').str.to_lowercase() == name.lower()


def is_total(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"(?i)^\s*(grand )?totals?:?\s*$")
