"""Columns of ids as they are written: which cells are blank, and which values occur."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.coding import Coded
from penchant.data.ids import PLAIN_NUMBER
from penchant.data.sparse import count_each
from penchant.io.optional_columns import ColumnValues
from penchant.io.parse.escaping import unescaped
from penchant.io.parse.numbers import MISSING
from penchant.io.sources.fetching import fetch
from penchant.io.sources.table import Table

_ENOUGH_TO_TELL = 20  # distinct ids, to tell that "NULL" is not one of them
_COULD_BE_NAMES = ["na", "null", "none", "nat", "guest", "anonymous", "unknown", "undefined"]


def rows_with(coded: Coded, labels: pl.Series) -> NDArray[np.bool_]:
    """Which rows hold one of the marked labels."""
    marked = np.flatnonzero(labels.fill_null(False).to_numpy())
    return np.isin(coded.codes, marked) if len(marked) else np.zeros(len(coded.codes), bool)


def stripped_labels(coded: Coded) -> pl.Series:
    is_text = coded.labels.dtype == pl.String
    return coded.labels.str.strip_chars() if is_text else pl.Series(dtype=pl.String)


def blank_rows(coded: Coded) -> NDArray[np.bool_]:
    if coded.labels.dtype.is_float():
        return rows_with(coded, coded.labels.fill_nan(None).is_null())
    if coded.labels.dtype != pl.String:
        return rows_with(coded, coded.labels.is_null())
    text = stripped_labels(coded)
    blank = (text == "").fill_null(True)
    lower = text.str.to_lowercase()
    marker = (lower.is_in(MISSING + _COULD_BE_NAMES) | lower.str.contains(r"^#[a-z/0]+[!?]$")) & ~blank
    others = text.filter(~(marker | blank))
    if marker.any() and len(others):
        # "NA" can be somebody's name. But not among many numbers, nor as the busiest of many ids.
        among_numbers = others.str.contains(rf"^{PLAIN_NUMBER}(\.0)?$").all()
        if len(others) < _ENOUGH_TO_TELL:
            return rows_with(coded, blank | (marker & ~lower.is_in(_COULD_BE_NAMES) & among_numbers))
        counts = pl.Series(count_each(coded.codes, len(text)))
        is_busiest = counts > counts.filter(~(marker | blank)).max()
        blank |= marker & (
            is_busiest | (among_numbers & lower.is_in(MISSING)) | ~lower.is_in(_COULD_BE_NAMES)
        )
    return rows_with(coded, blank)


def coded_ids(column: pl.Series, table: Table) -> Coded:
    coded = Coded.of(column)
    is_guarded = table.separator is not None and coded.labels.dtype == pl.String
    return Coded(coded.codes, unescaped(coded.labels, is_id=True)) if is_guarded else coded


@dataclass(frozen=True, eq=False)
class IdCells:
    """A table whose session, basket and type columns are fetched once, to be recognised and then read."""

    table: Table
    _fetched: dict[str, Coded] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Coded:
        if name not in self._fetched:
            self._fetched[name] = coded_ids(fetch(self.table, {"item": name})["item"], self.table)
        return self._fetched[name]

    def values(self, name: str) -> ColumnValues:
        if (kind := self.table.head[name].dtype).is_nested() or kind == pl.Object:
            return ColumnValues(0, 0, 0, pl.Series())
        coded = self[name]
        filled = coded.keep(~blank_rows(coded))
        sample = coded.labels.filter(filled.used())
        return ColumnValues(len(coded.codes), len(filled.codes), len(sample), sample)
