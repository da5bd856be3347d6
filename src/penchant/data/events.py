"""A clean log: its rows, and the ids that they refer to."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from penchant.data.event_columns import EventRows
from penchant.data.ids import Ids
from penchant.data.sparse import count_each

# Of a rating or a weight, so that models can square it in float32.
MAX_VALUE = 1e15


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(EventRows):
    """Rows in their input order. Users and items are indices into `user_ids` and `item_ids`."""

    user_ids: Ids
    item_ids: Ids

    @classmethod
    def empty(cls) -> Events:
        nobody = Ids(pl.Series("id", [], pl.Int64))
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), user_ids=nobody, item_ids=nobody)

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


def as_datetimes(times: NDArray[np.int64]) -> pl.Series:
    return pl.Series("timestamp", times).cast(pl.Datetime("ns"))
