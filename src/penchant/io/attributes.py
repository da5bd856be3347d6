"""Tables that describe items or users: one row for each id, with typed columns."""

import numpy as np
import polars as pl

from penchant.data.attributes.tables import loosely
from penchant.data.coding import Coded
from penchant.data.ids import Ids, as_ids, picked
from penchant.errors import PenchantError, counted
from penchant.io.columns import key_column
from penchant.io.parse.cells import typed
from penchant.io.parse.escaping import unescaped
from penchant.io.sources.layout import is_header, is_total
from penchant.io.sources.table import Table


def read_attributes(table: Table, role: str, in_log: str | None) -> tuple[pl.DataFrame, list[str]]:
    """The table sorted by id, with its ids first as `item_id` or `user_id`, and notes on it."""
    key, id_name, is_text = key_column(table, role, in_log), f"{role}_id", table.separator is not None
    frame = table.select()
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if frame[key].dtype == pl.String:
        is_last = np.arange(frame.height) == frame.height - 1
        frame = frame.filter(
            ~(is_header(frame[key], key) | (is_total(frame[key]) & pl.Series(is_last))).fill_null(False)
        )
    ids = as_ids(
        unescaped(frame[key], is_id=True) if is_text else frame[key], f"The column {key} of {table.name}"
    )
    if ids.null_count() == len(ids):
        raise PenchantError(f"The column {key} of {table.name} holds no ids.")
    columns = [typed(column, table) for column in frame if column.name not in (key, id_name)]
    columns = [
        column
        for column in columns
        if column.null_count() < len(column) or not column.name.startswith("column_")
    ]
    described = pl.DataFrame(
        [ids.alias(id_name), *(columns if table.has_header or role != "item" else _named(columns))]
    )
    with_id = described.filter(ids.is_not_null())
    distinct = with_id.unique(id_name, keep="last").sort(id_name)
    notes = list(table.notes)
    if blank := described.height - with_id.height:
        notes.append(f"{table.name}: left out {counted(blank, 'row')} with no id.")
    if repeated := with_id.height - distinct.height:
        notes.append(f"{table.name}: {counted(repeated, 'row')} repeated an id; the last was kept.")
    return distinct, notes


def _named(columns: list[pl.Series]) -> list[pl.Series]:
    """With no header, the first text is the title and the first list holds the genres."""
    names = {pl.String: "title", pl.List: "genres"}
    return [column.alias(names.pop(column.dtype.base_type(), column.name)) for column in columns]


def tidied(coded: Coded, name: str, table: Table) -> Coded:
    """With its labels typed, and those that differed only in spacing merged."""
    labels = typed(coded.only_used().alias(name), table)
    ranks = labels.rank("dense").fill_null(0).to_numpy().astype(np.int32)
    label_of_rank = np.full(ranks.max(initial=0) + 1, -1)
    label_of_rank[ranks] = np.arange(len(ranks))
    label_of_rank[0] = -1  # code 0 is the blank
    return Coded(ranks[coded.codes], picked(labels, label_of_rank))


def match_ids(table: pl.DataFrame, in_log: Ids, role: str) -> tuple[pl.DataFrame, str, bool]:
    """The table, a sentence on how well its ids match the log's, and whether that calls for a warning.

    When few match, rows that only respell an id of the log are left out: they are not new items.
    """
    listed_ids = table.to_series()
    found = Ids(listed_ids).index(in_log.values) >= 0
    spare = in_log.index(listed_ids) < 0
    missing = in_log.values.filter(~found)
    text = (
        f"The {role} table describes {found.sum():,} of the log's "
        f"{counted(len(in_log), role)} ({found.mean():.0%})"
    )
    text += f", and {spare.sum():,} more." if spare.any() else "."
    if not len(missing) or not spare.any():
        return table, text, False
    respelt = loosely(listed_ids).is_in(loosely(missing).implode()) & pl.Series(spare)
    if respelt.sum() * 2 > len(missing):
        theirs = listed_ids.filter(respelt).head(3)
        ours = missing.filter(loosely(missing).is_in(loosely(theirs).implode())).head(3)
        cause = (
            " Few ids matched, because they are spelt differently: the log has "
            f"{_some(ours)}, and the table has "
            f"{_some(theirs)}. Save both with the same leading zeros and case; "
            f"{respelt.sum():,} such rows were left out."
        )
        return table.filter(~respelt), text + cause, True
    if found.mean() < 0.5:
        examples = f"the log has {_some(missing)}, and the table has {_some(listed_ids.filter(spare))}"
        return table, f"{text} Few ids matched: {examples}.", True
    return table, text, False


def _some(ids: pl.Series) -> str:
    return ", ".join(str(one)[:40] for one in ids.head(3))
