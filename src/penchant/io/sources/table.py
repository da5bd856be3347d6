"""A table that has been opened and not yet read, and that can say where a row came from."""

import functools
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from penchant.errors import PenchantError, listed

OVERFLOW = "\0overflow"
"""A hidden last column of text tables. It catches rows with too many cells, which Polars would cut."""

_HEAD_ROWS = 1_000


def accept_utc_offsets() -> None:
    """Let Polars open a column whose zone is an offset such as +05:30, which it otherwise refuses.

    It has only this switch for that. The values are in UTC whatever the zone, so the zone is never used.
    """
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a reader's failure into an error that names the file."""
    try:
        yield
    except (
        *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
        *(OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error),
    ) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
        raise PenchantError(f"Cannot read {name}: {reason.rstrip('.')}.") from error


@dataclass(eq=False)
class Table:
    name: str
    rows: pl.LazyFrame
    has_header: bool = True
    first_line: int | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()
    recover: Callable[[], pl.LazyFrame] | None = None
    """A slower way to read the rows, for when `rows` fails. It may raise a better error instead."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the format or the user fixes it."""
    parts: Sequence[Table] = field(default=())
    shown_decimal: Literal[".", ","] | None = None
    """The decimal mark that the numbers read so far have shown."""
    partition_columns: tuple[str, ...] = ()
    """Those whose values stand in the names of folders."""

    @functools.cached_property
    def head(self) -> pl.DataFrame:
        return self._collect(lambda rows: rows.head(_HEAD_ROWS), [pl.exclude(OVERFLOW)])

    @property
    def columns(self) -> list[str]:
        return self.head.columns

    def column(self, name: str) -> pl.Expr:
        return pl.nth(self.columns.index(name))  # by position, since Polars reads some names as patterns

    def select(self, *columns: pl.Expr) -> pl.DataFrame:
        """Read these columns, or all. Each must keep the table's rows."""
        return self._collect(lambda rows: rows, list(columns) or [pl.exclude(OVERFLOW)])

    def _collect(self, part: Callable[[pl.LazyFrame], pl.LazyFrame], columns: list[pl.Expr]) -> pl.DataFrame:
        with reading(self.name):
            try:
                if OVERFLOW not in self.rows.collect_schema():
                    return part(self.rows).select(columns).collect()
                frame = part(self.rows).select(*columns, pl.col(OVERFLOW) != "").collect()
                if not frame[OVERFLOW].any():
                    return frame.drop(OVERFLOW)
            except pl.exceptions.PolarsError:
                if self.recover is None:
                    raise
            assert self.recover is not None
            self.rows, self.recover = self.recover(), None
            return part(self.rows).select(columns).collect()

    def batches(self, *columns: pl.Expr) -> Iterator[pl.DataFrame]:
        """Like `select`, for rows that need not fit in memory together."""
        self.select(pl.first().is_null())  # any fault shows now, while the slower way can still take over
        with reading(self.name):
            yield from self.rows.select(columns).collect_batches()

    def in_partition(self, values: Mapping[str, str | None]) -> Table:
        """With a column for each value that the file does not hold itself."""
        own = {column.casefold() for column in self.columns}
        added = {key: value for key, value in values.items() if key.casefold() not in own}
        if not own or not added:
            return self

        def widened(rows: pl.LazyFrame) -> pl.LazyFrame:
            constants = (pl.lit(value, pl.String).alias(key) for key, value in added.items())
            return rows.select(
                pl.exclude(OVERFLOW), *constants, pl.selectors.by_name(OVERFLOW, require_all=False)
            )

        def recover() -> pl.LazyFrame:
            return widened(self.select().lazy())

        return replace(self, rows=widened(self.rows), recover=recover, partition_columns=tuple(added))

    def place(self, row: int) -> str:
        """Where a row, counted from 0, stands: 'ratings.csv, line 12'."""
        for part in self.parts:
            height = part.select(pl.first().is_null()).height
            if row < height:
                return part.place(row)
            row -= height
        if self.separator is None:
            return f"{self.name}, row {(self.first_line or 1) + row}"
        breaks = pl.sum_horizontal(pl.exclude(OVERFLOW).str.count_matches("\n", literal=True))
        line = (self.first_line or 1) + row + int(self.select(breaks).to_series()[:row].sum())
        return f"{self.name}, line {line}"


def require_same_columns(part: Table, first: str, columns: Sequence[str]) -> None:
    if sorted(map(str.casefold, part.columns)) != sorted(map(str.casefold, columns)):
        raise PenchantError(
            f"{part.name} has the columns {listed(part.columns)}, and {first} has {listed(columns)}. "
            "Files read together need the same columns."
        )


def joined(name: str, tables: Sequence[Table]) -> Table:
    """Several tables with the same columns, in any order or case, as one."""
    parts = [table for table in tables if table.columns] or tables[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    own_name = {column.casefold(): column for column in first.columns}
    for part in parts:
        require_same_columns(part, first.name, first.columns)

    def all_match(part: Table, column: str, pattern: str) -> bool:
        return part.head[column].dtype == pl.String and part.head[column].str.contains(pattern).all()

    # pandas writes whole numbers as 17850.0 in just those files where the column has a blank.
    is_whole = {
        column.casefold() for part in parts for column in part.columns if all_match(part, column, r"^\d+$")
    }

    def alike(part: Table, rows: pl.LazyFrame) -> pl.LazyFrame:
        pointed = [
            column
            for column in part.columns
            if column.casefold() in is_whole and all_match(part, column, r"^\d+\.0$")
        ]
        rows = rows.with_columns(part.column(column).str.replace(r"^(\d+)\.0$", "$1") for column in pointed)
        return rows.rename({column: own_name[column.casefold()] for column in part.columns})

    def stacked(rows_of: Callable[[Table], pl.LazyFrame]) -> pl.LazyFrame:
        return pl.concat([alike(part, rows_of(part)) for part in parts], how="diagonal_relaxed")

    notes = (f"Read {len(parts)} tables as one: {listed([part.name for part in parts], 4)}.",)
    return Table(
        name,
        stacked(lambda part: part.rows),
        first.has_header,
        first.first_line,
        next((part.separator for part in parts if part.separator != ","), ","),
        notes + tuple(note for part in parts for note in part.notes),
        lambda: stacked(lambda part: part.select().lazy()),
        first.decimal,
        parts,
        partition_columns=first.partition_columns,
    )
