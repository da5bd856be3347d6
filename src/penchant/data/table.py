"""A table that has been opened and not yet read, and that can say where a row came from."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from penchant.errors import PenchantError

_HEAD_ROWS = 1_000
_IMPORTED_IN = os.getpid()


@functools.cache
def _polars_answers(_process: int) -> bool:
    probe = threading.Thread(target=lambda: pl.LazyFrame({"n": [1, 0]}).sort("n").collect(), daemon=True)
    probe.start()
    probe.join(timeout=5)
    return not probe.is_alive()


def require_polars_threads() -> None:
    """Refuse, rather than hang, in a child forked after Polars started its threads."""
    if os.getpid() != _IMPORTED_IN and not _polars_answers(os.getpid()):
        raise PenchantError(
            "Tables cannot be read in this process: it was forked after Polars started its "
            "threads. Read the data before forking, or start workers with the 'spawn' method."
        )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a reader's failure into an error that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
        raise PenchantError(f"Cannot read {name}: {reason.rstrip('.')}.") from error


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    rows: pl.LazyFrame
    has_header: bool = True
    first_line: int | None = None
    separator: str | None = None
    notes: tuple[str, ...] = ()
    diagnose: Callable[[], None] = lambda: None
    """Raises a better error than the reader's own, if it finds the cause of a failure."""
    parts: tuple["Table", ...] = ()

    @functools.cached_property
    def head(self) -> pl.DataFrame:
        return self._collect(self.rows.head(_HEAD_ROWS))

    @property
    def columns(self) -> list[str]:
        return self.head.columns

    def select(self, *columns: pl.Expr) -> pl.DataFrame:
        return self._collect(self.rows.select(columns))

    def _collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        with reading(self.name):
            try:
                return query.collect()
            except pl.exceptions.PolarsError:
                for table in (self, *self.parts):
                    table.diagnose()
                raise

    def place(self, row: int) -> str:
        """Where a row, counted from 0, stands: 'ratings.csv, line 12'."""
        for part in self.parts:
            height = part.select(pl.len()).item()
            if row < height:
                return part.place(row)
            row -= height
        if self.first_line is None:
            return f"{self.name}, row {row + 1}"
        breaks = pl.all().head(row).cast(pl.String).str.count_matches("\n", literal=True).sum()
        return f"{self.name}, line {self.first_line + row + sum(self.select(breaks).row(0))}"
