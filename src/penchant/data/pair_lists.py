"""Reading the (user, item) pairs that a caller wants predictions for."""

from typing import Any

import polars as pl

from penchant.data import roles
from penchant.data.dataset import Dataset
from penchant.data.fetching import fetch
from penchant.data.formulas import unguarded
from penchant.data.ids import IdList
from penchant.data.layout import Hints
from penchant.data.roles import Column
from penchant.data.sources import open_table
from penchant.errors import PenchantError
from penchant.options import public


@public
def read_pairs(
    pairs: Any, *, user: Column = None, item: Column = None, encoding: str | None = None
) -> tuple[IdList, IdList]:
    """The users and the items, row for row. Only wholly empty rows are left out."""
    if isinstance(pairs, Dataset):
        pairs = pairs.to_frame()
    if isinstance(pairs, zip):
        pairs = list(pairs)
    if isinstance(pairs, list | tuple) and not any(isinstance(pair, dict) for pair in pairs[:1]):
        if not all(isinstance(pair, list | tuple) and len(pair) >= 2 for pair in pairs):
            raise PenchantError("Give pairs as [(user, item), ...], or as a table with those columns.")
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    table = open_table(
        pairs,
        Hints(
            encoding, names=[name for name in (user, item) if isinstance(name, str) and not name.isdecimal()]
        ),
        may_be_empty=True,
    )
    columns = fetch(table, roles.assign(table, {"user": user, "item": item}))
    users, items = columns["user"], columns["item"]
    if table.first_line is None:
        return users, items
    users, items = (ids if ids.dtype.is_integer() else _tidied(ids) for ids in (users, items))
    filled = users.is_not_null() | items.is_not_null()
    return users.filter(filled), items.filter(filled)


def _tidied(ids: pl.Series) -> pl.Series:
    return unguarded(ids.cast(pl.String).str.strip_chars().replace("", None), is_id=True)
