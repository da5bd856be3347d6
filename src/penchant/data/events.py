"""A clean log: one array for each role."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.ids import Ids
from penchant.data.sparse import count_each

# Of a rating or a weight, so that models can square it in float32.
MAX_VALUE = 1e15


@dataclass(frozen=True, eq=False)
class Events:
    """Rows in their input order. Users and items are indices into `user_ids` and `item_ids`."""

    users: NDArray[np.int32]
    items: NDArray[np.int32]
    user_ids: Ids
    item_ids: Ids
    ratings: NDArray[np.float32] | None = None
    weights: NDArray[np.float32] | None = None
    times: NDArray[np.int64] | None = None

    @classmethod
    def empty(cls) -> Events:
        nobody = Ids(pl.Series("id", [], pl.Int64))
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), nobody, nobody)

    def __len__(self) -> int:
        return len(self.users)

    def keep(self, rows: NDArray[np.bool_]) -> Events:
        """Some rows, with the same ids."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            ratings=kept_of(self.ratings, rows),
            weights=kept_of(self.weights, rows),
            times=kept_of(self.times, rows),
        )

    def compacted(self) -> Events:
        """Without the ids that no row uses."""
        return self.with_ids(
            *(
                Ids(ids.values.filter(count_each(indices, len(ids)) > 0))
                for indices, ids in ((self.users, self.user_ids), (self.items, self.item_ids))
            )
        )

    def with_ids(self, user_ids: Ids, item_ids: Ids) -> Events:
        """The same rows, indexed by other id tables that hold every id in use."""
        return replace(
            self,
            users=_reindexed(self.users, self.user_ids, user_ids),
            items=_reindexed(self.items, self.item_ids, item_ids),
            user_ids=user_ids,
            item_ids=item_ids,
        )


def _reindexed(indices: NDArray[np.int32], old: Ids, new: Ids) -> NDArray[np.int32]:
    return indices if old.values.equals(new.values) else new.index(old.values)[indices]


def kept_of[A: np.ndarray](values: A | None, rows: NDArray[np.bool_]) -> A | None:
    return values if values is None or rows.all() else values[rows]  # type: ignore[return-value]


def as_datetimes(times: NDArray[np.int64]) -> pl.Series:
    return pl.Series("timestamp", times).cast(pl.Datetime("ns"))
