"""A clean log: its rows, and the ids that they refer to."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.event_columns import EventRows
from penchant.data.event_types import EventTypes
from penchant.data.groups import ids_of
from penchant.data.ids import Ids, picked
from penchant.data.sparse import count_each

# Of a rating or a weight, so that models can square it in float32.
MAX_VALUE = 1e15
# The column that says how much of `weight` is the type's, so that reading it again does not count that twice.
TYPE_WEIGHT = "type_weight"


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(EventRows):
    """Rows in their input order. Users and items are indices into `user_ids` and `item_ids`.

    A row with no user belongs to an anonymous history: that of its session, or else of its basket. Those
    have the indices after the users', in the order of their keys.
    """

    user_ids: Ids
    item_ids: Ids
    session_ids: Ids | None = None
    basket_ids: Ids | None = None
    event_types: EventTypes | None = None
    ordered: bool = False
    """Whether the order of the rows is that of the events, whatever any times say."""

    @classmethod
    def empty(cls) -> Events:
        nobody = Ids(pl.Series("id", [], pl.Int64))
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), user_ids=nobody, item_ids=nobody)

    @functools.cached_property
    def n_histories(self) -> int:
        """Users, and anonymous histories."""
        return max(len(self.user_ids), int(self.users.max(initial=-1)) + 1)

    @property
    def is_anonymous(self) -> NDArray[np.bool_]:
        return self.users.view(np.uint32) >= len(self.user_ids)

    def with_anonymous_numbered(self, keys: NDArray[np.int64] | None = None) -> Events:
        """Each row whose user is −1, or is past the users, gets the place of its key among `keys`."""
        if not self.has_groups or not (rows := self.is_anonymous).any():
            return self
        own, users = self.history_keys(rows), self.users.copy()
        users[rows] = len(self.user_ids) + (np.unique(own) if keys is None else keys).searchsorted(own)
        return replace(self, users=users)

    def compacted(self) -> Events:
        """Without the ids that no row uses."""
        users = count_each(self.users, self.n_histories)[: len(self.user_ids)]
        items = count_each(self.items, len(self.item_ids))
        return self.with_ids(
            Ids(self.user_ids.values.filter(users > 0)), Ids(self.item_ids.values.filter(items > 0))
        )

    def with_ids(self, user_ids: Ids, item_ids: Ids) -> Events:
        """The same rows, indexed by other id tables that hold every id in use."""
        return replace(
            self,
            users=_reindexed(self.users, self.user_ids, user_ids),
            items=_reindexed(self.items, self.item_ids, item_ids),
            user_ids=user_ids,
            item_ids=item_ids,
        ).with_anonymous_numbered()

    def without_users(self) -> Events:
        """Every row, which has to have a session or a basket, as part of an anonymous history."""
        nobody = Events.empty().user_ids
        return replace(self, users=np.full_like(self.users, -1), user_ids=nobody).with_anonymous_numbered()

    def with_sessions_as_users(self) -> Events:
        """Each row that has a session and no user gets that session's id as its user."""
        if self.sessions is None or self.session_ids is None:
            return self
        if not (rows := self.is_anonymous & (self.sessions != 0)).any():
            return self
        sessions = ids_of(self.sessions[rows], self.session_ids, "id")
        log = self.with_ids(self.user_ids.joined(Ids(sessions.unique().sort())), self.item_ids)
        users = log.users.copy()
        users[rows] = log.user_ids.index(sessions)
        return replace(log, users=users).with_anonymous_numbered()

    def user_column(self) -> pl.Series:
        """`user_id`, which is blank in an anonymous row."""
        if self.n_histories == len(self.user_ids):
            return self.user_ids.take(self.users, "user_id")
        return picked(self.user_ids.values, np.where(self.is_anonymous, -1, self.users)).alias("user_id")

    def named_columns(self) -> list[pl.Series]:
        """`user_id, item_id`, and any of `rating, weight, timestamp, session_id, basket_id, event_type,
        type_weight`."""
        columns = [self.user_column(), self.item_ids.take(self.items, "item_id")]
        for name, values in (("rating", self.ratings), ("weight", self.weights)):
            if values is not None:
                columns.append(pl.Series(name, values))
        if self.times is not None:
            columns.append(as_datetimes(self.times))
        for name, keys, ids in (
            ("session_id", self.sessions, self.session_ids),
            ("basket_id", self.baskets, self.basket_ids),
        ):
            if keys is not None and ids is not None:
                columns.append(ids_of(keys, ids, name))
        if self.types is not None and self.event_types is not None:
            columns.append(as_type_names(self.types, self.event_types))
            if self.ratings is None and self.weights is not None:
                columns.append(pl.Series(TYPE_WEIGHT, self.event_types.weights_of(self.types)))
        return columns


def _reindexed(indices: NDArray[np.int32], old: Ids, new: Ids) -> NDArray[np.int32]:
    """An index past the old ids becomes −1."""
    if old.values.equals(new.values):
        return indices
    return np.append(new.index(old.values), np.int32(-1)).take(indices, mode="clip")


def as_type_names(keys: NDArray[np.int32], types: EventTypes) -> pl.Series:
    return picked(pl.Series("event_type", types.names, pl.String), types.indices(keys))


def as_datetimes(times: NDArray[np.int64]) -> pl.Series:
    return pl.Series("timestamp", times).cast(pl.Datetime("ns"))
