"""What kind of feature each column of an item or user table is."""

import re
from collections.abc import Mapping
from typing import Literal

import polars as pl

from penchant.data.column_names import plain, title_column
from penchant.errors import PenchantError, no_such
from penchant.runtime.options import checked

Kind = Literal["number", "category", "labels", "text", "embedding", "filter"]
"""A "filter" column stays in the table, and no model learns from it."""

_NO_FEATURE = re.compile(r".*(stock|stocklevel|available|availability|inventory|url|link|image|picture)")
_ENDS_LIKE_ID = re.compile(r"(?i:pa|liqu|sol|hybr|val|gr|ac|andro|flu|rap)id$")
_SAMPLE = 5_000


def _inferred(column: pl.Series) -> Kind:
    cells = [cell for cell in column.slice(0, _SAMPLE).to_list() if cell is not None]
    is_id = plain(column.name).endswith("id") and not _ENDS_LIKE_ID.search(column.name)
    is_key = is_id and len({str(cell) for cell in cells}) > len(cells) / 2
    if column.null_count() == len(column) or is_key or _NO_FEATURE.fullmatch(plain(column.name)):
        return "filter"
    if isinstance(column.dtype, pl.List | pl.Array):
        if column.dtype.inner.is_float():
            return "embedding" if len({len(cell) for cell in cells if cell}) == 1 else "filter"
        return "filter" if column.dtype.inner.is_nested() else "labels"
    if column.dtype == pl.Boolean or is_id:
        return "category"
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return "number"
    if column.dtype != pl.String:
        return "filter"
    is_phrase = sum(len(cell) for cell in cells) > 30 * len(cells)
    return "text" if title_column([column.name]) or is_phrase else "category"


def kinds_of(table: pl.DataFrame | None, chosen: Mapping[str, str]) -> dict[str, Kind]:
    """For each column after the id, the kind that the user chose, or else the one that its cells suggest."""
    columns = {} if table is None else {column.name: column for column in table.get_columns()[1:]}
    kinds = {name: _inferred(column) for name, column in columns.items()}
    for name, given in chosen.items():
        if name not in columns:
            raise no_such("column", name, columns, owner="The table")
        kind, dtype = checked("kind of feature", given, Kind), columns[name].dtype
        is_list = isinstance(dtype, pl.List | pl.Array)
        is_vector = isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
        is_number = dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean
        if (
            (kind == "number" and not is_number)
            or (kind == "embedding" and not is_vector)
            or (kind == "category" and is_list)
        ):
            raise PenchantError(f"{name} holds {dtype} values, and cannot be a feature of the kind {kind}.")
        kinds[name] = kind
    return kinds
