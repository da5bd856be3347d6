"""`penchant.read`: a log, and the tables that describe it, as one data set."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from penchant import progress
from penchant.data import roles
from penchant.data.attributes import aligned, read_attributes
from penchant.data.dataset import Dataset
from penchant.data.ids import Ids
from penchant.data.log import Spelling, clean_log
from penchant.data.roles import Column
from penchant.data.sources import is_sparse_matrix, open_table
from penchant.options import checked, public


@public
def read(
    source: Any,
    *,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    weight: Column = None,
    time: Column = None,
    items: Any = None,
    users: Any = None,
    liked: float | None = None,
) -> Dataset:
    """Read a log of ratings, purchases or clicks."""
    liked = checked("liked", liked, float | None)
    with progress.task("Reading"):
        table = open_table(source)
        if is_sparse_matrix(source) and rating:
            rating = 3
        asked = {"user": user, "item": item, "rating": rating, "weight": weight, "time": time}
        columns = roles.assign(table, asked)
        log, _, account = clean_log(table, columns, Spelling())
        if is_sparse_matrix(source):
            log = log.with_ids(*(Ids(pl.Series(np.arange(size))) for size in source.shape))
        item_table = user_table = None
        if items is not None:
            item_table, notes = read_attributes(open_table(items), "item", columns["item"])
            log = log.with_ids(log.user_ids, log.item_ids.joined(Ids(item_table["item_id"])))
            account = account.noting(*notes)
        if users is not None:
            user_table, notes = read_attributes(open_table(users), "user", columns["user"])
            account = account.noting(*notes)
    account = replace(account, unused=tuple(name for name in table.columns if name not in columns.values()))
    return Dataset(log, aligned(item_table, log.item_ids, "item_id"), user_table, liked, account)
