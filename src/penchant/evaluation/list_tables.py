"""Lists and predictions from any tool, read from a table."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.coding import Coded
from penchant.data.column_names import plain
from penchant.data.sparse import count_each, starts_of
from penchant.errors import PenchantError, listed
from penchant.io.columns import assign
from penchant.io.id_cells import coded_ids
from penchant.io.parse.numbers import parse_numbers
from penchant.io.sources.fetching import fetch
from penchant.io.sources.table import Table

_NAMES = {
    "rank": "rank|position|pos|ranking",
    "prediction": "pred(iction|icted)?(rating)?|est(imate)?",
    "score": "score",
}


@dataclass(frozen=True, eq=False)
class ListTable:
    """Row r puts `item_ids[items[r]]` at `places[r]`, from 0, in the list of `user_ids[users[r]]`.

    Some of the ids may be in no row.
    """

    users: NDArray[np.int32]
    user_ids: pl.Series
    items: NDArray[np.int32]
    item_ids: pl.Series
    places: NDArray[np.int32]
    predictions: NDArray[np.floating] | None = None
    """Predicted ratings, if the table holds those rather than lists."""

    @classmethod
    def of(cls, frame: pl.DataFrame) -> ListTable:
        """From what `recommend` returns."""
        users, items = Coded.of(frame["user_id"]), Coded.of(frame["item_id"])
        return cls(
            users.codes, users.labels, items.codes, items.labels, frame["rank"].to_numpy() - np.int32(1)
        )


def read_lists(table: Table) -> ListTable:
    """Lists go by `rank`, or else by falling `score`, or else in the order of the rows."""
    columns = assign(table, {"user": None, "item": None})
    found = {
        role: name
        for role, pattern in _NAMES.items()
        for name in table.columns
        if re.fullmatch(pattern, plain(name))
    }
    role = next(iter(found), None)
    if role is None and (others := [name for name in table.columns if name not in columns.values()]):
        raise PenchantError(
            f"{table.name} has no rank, score or prediction column. Its other columns are {listed(others)}. "
            "Rename the one that orders the lists, or leave them out to go by the order of the rows."
        )
    cells = fetch(table, columns | ({} if role is None else {"rating": found[role]}))
    users, items = (coded_ids(cells[side], table) for side in ("user", "item"))
    filled = (cells["user"].is_not_null() & cells["item"].is_not_null()).to_numpy()
    values = None if role is None else parse_numbers(cells["rating"], filled, table.decimal, table.place)
    if values is not None and (blank := filled & ~np.isfinite(values)).any():
        raise PenchantError(f"{table.place(int(blank.argmax()))} has no {role}. Give every row one.")
    if not filled.all():
        users, items, values = (
            users.keep(filled),
            items.keep(filled),
            None if values is None else values[filled],
        )
    if not users.labels.dtype.is_integer():  # two spellings may be one user
        codes, merged = users.indexed(table.name)
        users = Coded(codes, merged.values)
    places = _ranked(users.codes, values) if role == "rank" else None
    if (
        places is None
        and values is not None
        and role != "prediction"
        and pairs.count_repeats(users.codes, items.codes)
    ):
        whole_rows = pl.DataFrame([users.codes, items.codes, values], orient="col").to_struct()
        once = whole_rows.is_first_distinct().to_numpy()  # a row that was written twice
        users, items, values = users.keep(once), items.keep(once), values[once]
        places = _ranked(users.codes, values) if role == "rank" else None
    if places is None:
        places = _in_order(users, values if role == "rank" or values is None else -values)
    return ListTable(
        users.codes, users.labels, items.codes, items.labels, places, values if role == "prediction" else None
    )


def _ranked(users: NDArray[np.int32], keys: NDArray[np.floating] | None) -> NDArray[np.int32] | None:
    """Each row's place, if the keys are whole numbers and no user has one twice.

    Ranks count from 1, or from 0 if any is 0, and a gap in them stays an empty place.
    """
    if keys is not None and len(keys) and 0 <= (least := keys.min()) <= keys.max() < 2**24:
        ranks = keys.astype(np.int32)
        if (ranks == keys).all() and not pairs.count_repeats(users, ranks):
            return np.subtract(ranks, least > 0, out=ranks)
    return None


def _in_order(users: Coded, keys: NDArray[np.floating] | None) -> NDArray[np.int32]:
    """Each row's place in its user's list, by rising key. Equal keys keep the order of the rows."""
    codes = users.codes
    order = pairs.pair_order(codes, np.zeros_like(codes)) if keys is None else np.lexsort((keys, codes))
    places = np.empty(len(codes), np.int32)
    places[order] = np.arange(len(codes)) - starts_of(count_each(codes, len(users.labels)))[codes[order]]
    return places
