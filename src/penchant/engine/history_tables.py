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
from penchant.io.events.weighing import quantities_of, weighed_after_fit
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
        builder, earlier = engine.query_builder, engine.artifact.read_options
        with in_field("histories"):
            data = read_histories(source, earlier)
            log, event_types = with_model_values(data.log, builder.stored)
        if engine.artifact.user_role == "session":
            log = log.with_sessions_as_users()
        owners, firsts = np.unique(log.users, return_index=True)
        owners, firsts = owners[order := firsts.argsort()], firsts[order]
        query_of = np.zeros(log.n_histories, np.int32)
        query_of[owners] = np.arange(len(owners))
        named = np.where(owners < len(log.user_ids), owners, UNKNOWN)
        users, ids = engine.user_ids.column(log.user_ids.values, "user_id")
        user_column, users = picked(ids, named), np.append(users, np.int32(UNKNOWN))[named]
        is_visitor = named == UNKNOWN
        if data.provenance.options.user_role() not in ("user", engine.artifact.user_role):
            users[:], is_visitor[:] = UNKNOWN, True  # session 17 is not user 17
        continued = users.copy()
        if log.sessions is not None:
            continued[is_visitor] = builder.session_rows(log.sessions[firsts[is_visitor]])

        used = np.flatnonzero(count_each(log.items, len(log.item_ids)))
        items = np.full(len(log.item_ids), UNKNOWN, np.int32)
        items[used] = find_and_report(engine.item_ids, log.item_ids.values[used], "histories")
        rows = EventRows(query_of[log.users], items[log.items], weights=log.values, **log.optional_columns())
        rows = _in_order(rows.take(rows.items != UNKNOWN), log.ordered)
        queries = following(builder.stored, continued, rows, event_types)
        if builder.described is not None:
            queries = replace(queries, features=builder.described.take(users))
        unchanged = np.where(count_each(rows.users, len(users)) == 0, users, np.int32(UNKNOWN))
        stored = Queries(builder.stored, unchanged, True, None, builder.described)
        return cls(user_column, _group_columns(log, firsts, named == UNKNOWN), queries, stored)


def with_model_values(log: Events, stored: Histories) -> tuple[Events, EventTypes | None]:
    """With the ratings or weights that the model counts. Also the model's types, and any new ones."""
    if stored.scale:
        given = np.full(len(log), stored.scale.high, np.float32) if log.ratings is None else log.ratings
        return replace(log, ratings=given, types=None), None
    if log.ratings is not None and len(stored.events.values):
        raise PenchantError(
            "The model was fitted with no ratings, and these histories have some. If they are weights, "
            "call that column weight; or leave it out."
        )
    keys, names = np.zeros(len(log), np.int32), tuple[str, ...]()
    if log.types is not None and (own := log.event_types) is not None:
        if own == stored.event_types:
            return log, own
        # A small table lacks some types, and so was read with other weights than the model's log.
        keys, names = log.types, own.names
    weighed = weighed_after_fit(quantities_of(log), keys, names, stored.event_types, stored.typical_weight)
    return replace(log, ratings=None, weights=weighed.weights, types=weighed.types), weighed.event_types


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
