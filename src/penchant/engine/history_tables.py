"""A table of histories as one batch of queries."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.event_columns import EventRows
from penchant.data.event_types import EventTypes
from penchant.data.events import Events
from penchant.data.groups import ids_of
from penchant.data.histories import Histories
from penchant.data.ids import UNKNOWN, picked
from penchant.data.sparse import count_each
from penchant.engine.core import Engine
from penchant.errors import PenchantError, in_field
from penchant.io.events.weighing import weighed
from penchant.io.history_tables import read_histories
from penchant.models.base import Queries
from penchant.ranking.filters import find_and_report
from penchant.ranking.queries import following


class HistoryTable(NamedTuple):
    """A query for each id of the table, in order of first appearance."""

    user_column: pl.Series
    group_columns: list[pl.Series]
    """If some histories have no user, the session or basket of each of those."""
    queries: Queries
    stored: Queries
    """The same users as the model has them, with row −1 where the table adds anything or it has none."""

    @classmethod
    def of(cls, engine: Engine, source: Any) -> HistoryTable:
        builder = engine.query_builder
        with in_field("histories"):
            log = read_histories(source, engine.artifact.read_options).log
            log, event_types = _with_values(log, builder.stored)
        owners, firsts = np.unique(log.users, return_index=True)
        owners, firsts = owners[order := firsts.argsort()], firsts[order]
        query_of = np.zeros(log.n_histories, np.int32)
        query_of[owners] = np.arange(len(owners))
        named = np.where(owners < len(log.user_ids), owners, UNKNOWN)
        user_column = picked(engine.user_ids.column(log.user_ids.values, "user_id")[1], named)
        users = np.append(engine.user_ids.index(log.user_ids.values), np.int32(UNKNOWN))[named]

        used = np.flatnonzero(count_each(log.items, len(log.item_ids)))
        items = np.full(len(log.item_ids), UNKNOWN, np.int32)
        items[used] = find_and_report(engine.item_ids, log.item_ids.values[used], "histories")
        rows = EventRows(query_of[log.users], items[log.items], weights=log.values, **log.optional_columns())
        rows = _in_order(rows.take(rows.items != UNKNOWN), log.ordered)
        queries = following(builder.stored, users, rows, event_types)
        if builder.described is not None:
            queries = replace(queries, features=builder.described.take(users))
        unchanged = np.where(count_each(rows.users, len(users)) == 0, users, np.int32(UNKNOWN))
        stored = Queries(builder.stored, unchanged, True, None, builder.described)
        return cls(user_column, _group_columns(log, firsts, named == UNKNOWN), queries, stored)


def _with_values(log: Events, stored: Histories) -> tuple[Events, EventTypes | None]:
    """With the ratings or weights that the model counts. Also the model's types, and any new ones."""
    if stored.scale:
        given = np.full(len(log), stored.scale.high, np.float32) if log.ratings is None else log.ratings
        return replace(log, ratings=given, types=None), None
    if log.ratings is not None and len(stored.events.values):
        raise PenchantError(
            "The model was fitted with no ratings, and these histories have some. If they are weights, "
            "call that column weight; or leave it out."
        )
    quantities = np.full(len(log), np.nan, np.float32) if log.weights is None else log.weights
    names, codes = tuple[str, ...](), np.full(len(log), -1)
    if log.types is not None and (own := log.event_types) is not None:
        if own == stored.event_types:
            return log, own
        # A small table lacks some types, and so was read with other weights than the model's log.
        names, codes = own.names, own.indices(log.types)
        quantities = quantities / np.array([weight or 1 for weight in (*own.weights, 1)], np.float32)[codes]
    weights, types, event_types = weighed(quantities, names, codes, stored.event_types, stored.typical_weight)
    return replace(log, ratings=None, weights=weights, types=types), event_types


def _in_order(rows: EventRows, ordered: bool) -> EventRows:
    return rows if ordered or rows.times is None else rows.take(rows.times.argsort(kind="stable"))


def _group_columns(log: Events, firsts: NDArray[np.intp], is_anonymous: NDArray[np.bool_]) -> list[pl.Series]:
    columns = []
    groups = (("session_id", log.sessions, log.session_ids), ("basket_id", log.baskets, log.basket_ids))
    for name, keys, ids in groups:
        if keys is not None and ids is not None and (own := np.where(is_anonymous, keys[firsts], 0)).any():
            columns.append(ids_of(own, ids, name))
            is_anonymous = is_anonymous & (own == 0)
    return columns
