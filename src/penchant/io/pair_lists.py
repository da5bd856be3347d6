"""Reading the (user, item) pairs that a caller wants predictions for."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.column_names import Column, given_names
from penchant.data.dataset import Dataset
from penchant.data.ids import IdList
from penchant.errors import PenchantError
from penchant.io.columns import assign
from penchant.io.parse.escaping import unescaped
from penchant.io.parse.times import NO_TIME, parse_times
from penchant.io.sources.fetching import fetch
from penchant.io.sources.layout import Hints, is_header
from penchant.io.sources.open import open_table
from penchant.runtime.options import public


@public
def read_pairs(
    pairs: Any,
    timed: bool,
    *,
    user: Column = None,
    item: Column = None,
    time: Column = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    time_format: str | None = None,
) -> tuple[IdList, IdList, NDArray[np.int64] | None]:
    """The users, the items and, if `timed` and there are any, the times. Only empty lines are left out."""
    if isinstance(pairs, Dataset):
        log = pairs.log
        return log.user_column(), log.item_ids.take(log.items, "item"), log.times
    if isinstance(pairs, zip):
        pairs = list(pairs)
    if isinstance(pairs, list | tuple) and not any(isinstance(pair, dict) for pair in pairs[:1]):
        are_columns = isinstance(pairs, tuple) and any(isinstance(pair, list) for pair in pairs)
        if are_columns or not all(isinstance(pair, list | tuple) and len(pair) >= 2 for pair in pairs):
            raise PenchantError("Give pairs as [(user, item), ...], or as a table with those columns.")
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs], None
    names = given_names(user, item)
    table = open_table(pairs, Hints(encoding, names=names), may_be_empty=True)
    asked = {"user": user, "item": item}
    if timed:  # with no header, the time comes after the rating
        asked |= {"time": time} if table.has_header else {"rating": None, "time": time}
    found = {role: name for role, name in assign(table, asked).items() if role != "rating"}
    columns = fetch(table, found, as_text=("time",) * (time_format is not None))
    users, items, filled = columns["user"], columns["item"], np.ones(len(columns["user"]), bool)
    if table.first_line is not None:
        users, items = tidied_ids(users), tidied_ids(items)
        filled = (
            (users.is_not_null() | items.is_not_null()) & ~repeats_header(users, found["user"])
        ).to_numpy()
    times = None
    if "time" in columns:
        parsed = parse_times(columns["time"], filled, table.place, day_first, time_format)
        times = parsed.nanoseconds.fill_null(NO_TIME).to_numpy()[filled]
    return (users, items, times) if filled.all() else (users.filter(filled), items.filter(filled), times)


def tidied_ids(ids: pl.Series) -> pl.Series:
    """Ids from a text file."""
    if ids.dtype.is_integer():
        return ids
    return unescaped(ids.cast(pl.String).str.strip_chars().replace("", None), is_id=True)


def repeats_header(ids: pl.Series, header: str) -> pl.Series:
    return is_header(ids, header).fill_null(False) if ids.dtype == pl.String else ids.is_null() & False
