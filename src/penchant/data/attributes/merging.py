"""An item or user table with new rows and changed cells."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.attributes.tables import aligned, loosely, split
from penchant.data.column_names import matching_column
from penchant.data.ids import Ids
from penchant.errors import PenchantError, listed, quoted, warn


def merged(
    old: pl.DataFrame, changes: pl.DataFrame | None, more: Ids, fill_from: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, NDArray[np.int32]]:
    """The table with a row for each further id. Each filled cell of `changes` replaces the old one.

    Also where each old row now stands.
    """
    key, old_ids = old.columns[0], Ids(old.to_series())
    ids = old_ids if (old_ids.index(more.values) >= 0).all() else old_ids.joined(more)
    if ids is not old_ids:
        _warn_of_respellings(old_ids, more, key)
    table = old if ids is old_ids else aligned(old, ids, key)
    for source, wins in ((changes, True), (fill_from, False)):
        for column in [] if source is None else aligned(source, ids, key).get_columns()[1:]:
            name = matching_column(column.name, old.columns) or column.name
            if name not in table.columns:
                table = table.with_columns(column)
                continue
            before, after = table[name], _as_type_of(table[name], column)
            pair = [after, before.cast(after.dtype)][:: 1 if wins else -1]
            table = table.with_columns(pair[0].zip_with(pair[0].is_not_null(), pair[1]).alias(name))
    places = np.arange(len(ids), dtype=np.int32) if ids is old_ids else ids.index(old_ids.values)
    return table, places


def _warn_of_respellings(old: Ids, more: Ids, key: str) -> None:
    new = more.values.filter(old.index(more.values) < 0)
    if len(old) and len(alike := new.filter(loosely(new).is_in(loosely(old.values).implode()))):
        warn(
            f"Added as new, though the model has a {key} that differs only in spelling: "
            f"{listed(alike.head(5).to_list())}."
        )


def _as_type_of(old: pl.Series, new: pl.Series) -> pl.Series:
    """A few new rows may not show their column's type: one genre is no list, and 3 is no 2.5."""
    if old.null_count() == len(old) or (old.dtype.is_integer() and new.dtype.is_float()):
        return new
    if old.dtype == pl.List(pl.String) and not new.dtype.is_nested():
        return split(new.cast(pl.String), "|")
    if old.dtype == pl.String and new.dtype == pl.List(pl.String):
        return new.list.join("|")
    try:
        return new.cast(old.dtype)
    except pl.exceptions.PolarsError:
        raise PenchantError(
            f"The model's {old.name} holds {old.dtype} values, and the new rows hold {new.dtype}, "
            f"such as {quoted(new.drop_nulls().head(1).to_list()[0])}."
        ) from None
