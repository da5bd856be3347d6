"""Buy again: the user's own items, by how often and how lately they had them.

An item's score is the sum of 2^(−age / half_life) over the user's events on it. Quantities do not count,
nor do views in a log that has purchases. Among equals the more popular item comes first. It lists only
repeats, so use it with `repeats="allow"`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.base import Fitted, Model, Queries
from penchant.models.context import FitContext
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import EventWeighting, HalfLife
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.sparse import SparseProducts

_TIE_BREAK = 1e-3


@dataclass(frozen=True, kw_only=True)
class BuyAgain(Model):
    """The user's own frequent and recent items."""

    name = "buy-again"
    search_priority = 1
    lists_only_repeats = True

    half_life: HalfLife = "auto"

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return {"half_life": space.half_life(7, 2)}

    def fit(self, histories: Histories, context: FitContext) -> BuyAgainFit:
        popularity = histories.likes.column_counts / max(histories.n_users, 1)
        itself = SparseRows.identity(histories.n_items)
        return BuyAgainFit(
            itself.with_values(1 + _TIE_BREAK * popularity),
            EventWeighting.of(histories, "events", self.half_life),
        )


@dataclass(frozen=True, eq=False)
class BuyAgainFit(Fitted):
    tag = "buy-again"

    itself: SparseRows
    event_weighting: EventWeighting

    def score(self, queries: Queries) -> SparseProducts:
        purchases = self.event_weighting.likes(queries.own_histories().consumed)
        return SparseProducts(purchases, np.arange(len(queries), dtype=np.int32), self.itself)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        return self.score(queries).explained(listed)

    def validate(self, n_users: int, n_items: int) -> bool:
        return self.itself.has_shape(n_items, n_items)
