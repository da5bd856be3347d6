"""Tables that describe items or users: one row for each id, with typed columns."""

import numpy as np
import polars as pl

from penchant.data import roles
from penchant.data.ids import Ids, as_ids
from penchant.data.table import Table
from penchant.errors import PenchantError, counted


def read_attributes(table: Table, role: str, in_log: str | None) -> tuple[pl.DataFrame, list[str]]:
    """The table sorted by id, with its ids first as `item_id` or `user_id`, and notes on it."""
    key = roles.key_column(table, role, in_log)
    frame = table.select(pl.all())
    ids = as_ids(frame[key], f"The column {key} of {table.name}").alias(f"{role}_id")
    if ids.null_count() == len(ids):
        raise PenchantError(f"The column {key} of {table.name} holds no ids.")
    described = pl.DataFrame([ids, *(column for column in frame if column.name not in (key, ids.name))])
    named = described.filter(ids.is_not_null())
    distinct = named.unique(ids.name, keep="last").sort(ids.name)
    notes = []
    if blank := described.height - named.height:
        notes.append(f"{table.name}: left out {counted(blank, 'row')} with no id.")
    if repeated := named.height - distinct.height:
        notes.append(f"{table.name}: {counted(repeated, 'row')} repeated an id; the last was kept.")
    return distinct, notes


def aligned(table: pl.DataFrame | None, ids: Ids, key: str) -> pl.DataFrame:
    """A row for each of `ids`, in their order; blank where `table`, keyed by `key`, has none."""
    columns = [ids.values.alias(key)]
    if table is not None:
        rows = Ids(table[key]).index(ids.values)
        picks = pl.Series(np.where(rows < 0, np.nan, rows), nan_to_null=True).cast(pl.UInt32)
        columns += [column.gather(picks) for column in table if column.name != key]
    return pl.DataFrame(columns)
