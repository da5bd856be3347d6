"""Tables that are already in memory: frames of any library, sparse matrices, and lists of rows."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from penchant.data.roles import is_known_name
from penchant.data.table import Table
from penchant.errors import PenchantError


def is_sparse_matrix(source: Any) -> bool:
    return hasattr(source, "tocoo")


def open_object(source: Any) -> Table:
    if is_sparse_matrix(source):
        entries = source.tocoo(copy=True)
        entries.sum_duplicates()
        columns = {"user_id": entries.row, "item_id": entries.col, "weight": entries.data}
        return Table("The matrix", pl.LazyFrame(columns))
    if isinstance(source, pl.LazyFrame):
        return Table("The table", source)
    has_header = True
    if isinstance(source, Iterator):
        source = list(source)
    try:
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            has_header = any(isinstance(name, str) for name in source.columns)
            if not has_header and list(source.columns) != list(range(source.shape[1])):
                raise PenchantError(
                    "This frame has a column for each item. Give one row for each pair, as "
                    "frame.stack().reset_index() does."
                )
            frame = _from_pandas(source)
        elif isinstance(source, list | tuple | np.ndarray):
            has_header = len(source) > 0 and isinstance(source[0], dict)
            names = None
            if (
                len(source)
                and not has_header
                and sum(isinstance(cell, str) and is_known_name(cell) for cell in source[0]) > 1
            ):
                has_header, names, source = True, [str(cell) for cell in source[0]], source[1:]
            frame = pl.DataFrame(source, names, orient="row", infer_schema_length=None, strict=False)
        else:
            frame = pl.DataFrame(source, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise PenchantError(
            f"Cannot read this {type(source).__name__} as a table ({str(error).splitlines()[0]}). "
            "Give a file's name, a pandas, Polars or Arrow frame, or a SciPy sparse matrix."
        ) from error
    return Table("The table", frame.lazy(), has_header)


def as_frame(table: Any) -> pl.DataFrame:
    return table if isinstance(table, pl.DataFrame) else open_object(table).select()


def _from_pandas(frame: Any) -> pl.DataFrame:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame]
    if named_levels:
        frame = frame.reset_index(named_levels)
    columns = []
    for name, column in frame.items():
        if str(column.dtype).startswith("period"):
            column = column.dt.to_timestamp()
        elif column.dtype == object and isinstance(next(iter(column.dropna()), None), date):
            column = column.map(str, na_action="ignore")  # or dates beside datetimes would lose the hours
        try:
            columns.append(pl.Series(str(name), column, nan_to_null=True))
        except (ImportError, TypeError, ValueError, OverflowError):
            # Mixed types, huge integers, or no PyArrow to convert with: text loses nothing.
            cells = zip(column.tolist(), column.isna().tolist(), strict=True)
            texts = [None if blank else str(cell) for cell, blank in cells]
            columns.append(pl.Series(str(name), texts, pl.String))
    return pl.DataFrame(columns)
