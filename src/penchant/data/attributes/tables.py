"""Operations on the columns of an item or user table."""

import numpy as np
import polars as pl

from penchant.data.ids import Ids, picked
from penchant.data.sparse import SparseRows, starts_of


def label_rows(column: pl.Series) -> SparseRows:
    """A 1 for each distinct value in each cell, whatever its letter case. A blank has none."""
    numbers: dict[str, int] = {}
    rows = [
        {
            numbers.setdefault(str(value).lower(), len(numbers))
            for value in (cell if isinstance(cell, list) else (cell,))
            if value is not None
        }
        for cell in column.to_list()
    ]
    labels = np.array([label for row in rows for label in sorted(row)], np.int32)
    row_start = starts_of(np.array([len(row) for row in rows], np.int64))
    return SparseRows(row_start, labels, np.ones(len(labels), np.float32), len(numbers))


def aligned(table: pl.DataFrame | None, ids: Ids, key: str) -> pl.DataFrame:
    """A row for each of `ids`, in their order; blank where `table`, keyed by `key`, has none."""
    columns = [ids.values.alias(key)]
    if table is not None and table.width > 1:
        rows = Ids(table[key]).index(ids.values)
        columns += [picked(column, rows) for column in table if column.name != key]
    return pl.DataFrame(columns)


def loosely(ids: pl.Series) -> pl.Series:
    return ids.cast(pl.String).str.to_lowercase().str.replace(r"\.0$", "").str.strip_chars_start("0")


def split(text: pl.Series, mark: str) -> pl.Series:
    piece = pl.element().str.strip_chars()
    return text.str.split(mark).list.eval(piece.filter(piece != ""))
