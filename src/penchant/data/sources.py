"""Opening whatever holds a table: a file, a frame of any library, or a sparse matrix."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from penchant.data.table import Table, reading, require_polars_threads
from penchant.errors import PenchantError


def open_table(source: Any, may_be_empty: bool = False) -> Table:
    require_polars_threads()
    table = _file(os.fspath(source)) if isinstance(source, str | os.PathLike) else _in_memory(source)
    if table.head.is_empty() and not (may_be_empty and table.columns):
        raise PenchantError(f"{table.name} has no rows{' below its header' * bool(table.columns)}.")
    return table


def _file(name: str) -> Table:
    path = Path(name).expanduser()
    if not path.is_file():
        raise PenchantError(f"There is no file {name}.")
    with reading(name):
        if path.suffix.lower() == ".parquet":
            return Table(name, pl.scan_parquet(path, glob=False))
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        rows = pl.scan_csv(path, separator=separator, infer_schema=False, glob=False, raise_if_empty=False)
        return Table(name, rows, first_line=2, separator=separator)


def is_sparse_matrix(source: Any) -> bool:
    return hasattr(source, "tocoo")


def _in_memory(source: Any) -> Table:
    if is_sparse_matrix(source):
        entries = source.tocoo(copy=True)
        entries.sum_duplicates()
        columns = {"user_id": entries.row, "item_id": entries.col, "weight": entries.data}
        return Table("The matrix", pl.LazyFrame(columns))
    if isinstance(source, pl.LazyFrame):
        return Table("The table", source)
    has_header = True
    try:
        if hasattr(source, "iloc") and hasattr(source, "columns"):
            has_header = any(isinstance(name, str) for name in source.columns)
            frame = _from_pandas(source)
        elif isinstance(source, list | tuple | np.ndarray):
            has_header = len(source) > 0 and isinstance(source[0], dict)
            frame = pl.DataFrame(source, orient="row", infer_schema_length=None, strict=False)
        else:
            frame = pl.DataFrame(source, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise PenchantError(
            f"Cannot read this {type(source).__name__} as a table ({str(error).splitlines()[0]}). "
            "Give a file's name, a pandas, Polars or Arrow frame, or a SciPy sparse matrix."
        ) from error
    return Table("The table", frame.lazy(), has_header)


def _from_pandas(frame: Any) -> pl.DataFrame:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame]
    if named_levels:
        frame = frame.reset_index(named_levels)
    columns = []
    for name, column in frame.items():
        try:
            columns.append(pl.Series(str(name), column, nan_to_null=True))
        except (ImportError, TypeError, ValueError, OverflowError):
            # Mixed types, huge integers, or no PyArrow to convert with: text loses nothing.
            cells = zip(column.tolist(), column.isna().tolist(), strict=True)
            texts = [None if blank else str(cell) for cell, blank in cells]
            columns.append(pl.Series(str(name), texts, pl.String))
    return pl.DataFrame(columns)
