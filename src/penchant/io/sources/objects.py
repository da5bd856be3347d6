"""Tables that are already in memory: frames of any library, sparse matrices, and lists of rows."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from penchant.data.column_names import is_known_name
from penchant.data.ids import id_text
from penchant.errors import PenchantError
from penchant.io.sources.table import Table, accept_utc_offsets


def is_sparse_matrix(source: Any) -> bool:
    return hasattr(source, "tocoo")


def open_object(source: Any) -> Table:
    if is_sparse_matrix(source):
        entries = source.tocoo(copy=True)
        entries.sum_duplicates()
        columns = {"user_id": entries.row, "item_id": entries.col, "weight": entries.data}
        return Table("The matrix", pl.LazyFrame(columns))
    if isinstance(source, pl.LazyFrame):
        if pl.Object not in source.collect_schema().dtypes():
            return Table("The table", source)
        source = source.collect()
    accept_utc_offsets()
    has_header = True
    if isinstance(source, Iterator):
        source = list(source)
    elif isinstance(source, np.ndarray) and source.dtype == object:
        source = source.tolist()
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
            frame = _from_rows(source, names)
        else:
            frame = _from_columns(source)
        frame = frame.with_columns(
            _as_text(cells.name, cells.to_list()) for cells in frame if cells.dtype == pl.Object
        )
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise PenchantError(
            f"Cannot read this {type(source).__name__} as a table ({str(error).splitlines()[0]}). "
            "Give a file's name, a pandas, Polars or Arrow frame, or a SciPy sparse matrix."
        ) from error
    return Table("The table", frame.lazy(), has_header)


def as_frame(table: Any) -> pl.DataFrame:
    return table if isinstance(table, pl.DataFrame) else open_object(table).select()


def _as_text(name: str, cells: list[Any]) -> pl.Series:
    """A column that holds UUIDs, Decimals or other objects. Text keeps every digit, and is typed later."""
    numbers = set(filter(Decimal.is_finite, {cell for cell in cells if isinstance(cell, Decimal)}))
    are_whole = all(number == number.to_integral_value() for number in numbers)
    digits = {number: id_text(number) if are_whole else f"{number:f}" for number in numbers}

    def text(cell: Any) -> str | None:
        if isinstance(cell, Decimal):
            return digits.get(cell)
        return id_text(cell) if isinstance(cell, float | bytes | bytearray | memoryview | None) else str(cell)

    return pl.Series(name, list(map(text, cells)), pl.String)


def _has_driver_types(cells: Iterable[Any]) -> bool:
    """Polars fails on a UUID beside other types, and on a Decimal that is NaN or has over 38 digits."""
    return any(issubclass(kind, UUID | Decimal) for kind in set(map(type, cells)))


def _from_rows(rows: Any, names: list[str] | None) -> pl.DataFrame:
    if not isinstance(rows, np.ndarray) and len(rows):
        if isinstance(rows[0], dict) and _has_driver_types(chain.from_iterable(map(dict.values, rows))):
            keys = dict.fromkeys(chain.from_iterable(rows))
            return _from_columns({key: [row.get(key) for row in rows] for key in keys})
        if isinstance(rows[0], Sequence) and _has_driver_types(chain.from_iterable(rows)):
            names = names or getattr(rows[0], "_fields", [f"column_{n}" for n in range(len(rows[0]))])
            if set(map(len, rows)) != {len(names)}:
                raise ValueError("its rows differ in length")
            return _from_columns({name: [row[n] for row in rows] for n, name in enumerate(names)})
    return pl.DataFrame(rows, names, orient="row", infer_schema_length=None, strict=False)


def _from_columns(source: Any) -> pl.DataFrame:
    if isinstance(source, dict):
        source = {
            name: _as_text(name, cells) if isinstance(cells, list) and _has_driver_types(cells) else cells
            for name, cells in source.items()
        }
    elif hasattr(source, "set_column"):  # an Arrow table. Polars has no decimals of 256 bits
        for place, field in enumerate(source.schema):
            if str(field.type).startswith("decimal256"):
                source = source.set_column(place, field.name, source.column(place).cast("string"))
    return pl.DataFrame(source, strict=False)


def _from_pandas(frame: Any) -> pl.DataFrame:
    named_levels = [name for name in frame.index.names if name is not None and name not in frame]
    if named_levels:
        frame = frame.reset_index(named_levels)
    columns = []
    for name, column in frame.items():
        first = next(iter(column.dropna()), None) if column.dtype == object else None
        if str(column.dtype).startswith("period"):
            column = column.dt.to_timestamp()
        elif isinstance(first, date):
            column = column.map(str, na_action="ignore")  # or dates beside datetimes would lose the hours
        elif isinstance(first, Decimal) or str(column.dtype).startswith("decimal256"):
            columns.append(_as_text(str(name), column.astype(object).where(column.notna(), None).tolist()))
            continue
        try:
            columns.append(pl.Series(str(name), column, nan_to_null=True))
        except ImportError, TypeError, ValueError, OverflowError:
            # Mixed types, huge integers, or no PyArrow to convert with: text loses nothing.
            cells = zip(column.tolist(), column.isna().tolist(), strict=True)
            texts = [None if blank else str(cell) for cell, blank in cells]
            columns.append(pl.Series(str(name), texts, pl.String))
    return pl.DataFrame(columns)
