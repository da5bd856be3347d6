"""What all item-to-item models share once fitted: a history times a sparse matrix of weights."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.models.base import Fitted, Queries
from penchant.models.context import Update
from penchant.models.weighting import EventWeighting
from penchant.runtime.options import Count
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.sparse import SparseProducts

Neighbors = Annotated[Count, Meta(description="How many of its nearest each one keeps.")]


@dataclass(frozen=True, eq=False)
class ItemWeightsFit(Fitted):
    tag = "item-weights"

    weights: SparseRows
    """Row j is what having item j adds to each other item's score."""
    event_weighting: EventWeighting

    def score(self, queries: Queries) -> SparseProducts:
        return SparseProducts(*self.event_weighting.of_queries(queries), self.weights)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        return self.score(queries).explained(listed)

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        alone = SparseRows.one_each(items, len(self.weights))
        return SparseProducts(alone, np.arange(len(items), dtype=np.int32), self.weights)

    def updated(self, update: Update) -> ItemWeightsFit:
        """The weights stay. Scores follow the new histories all the same."""
        weights = update.items.of_rows(update.items.of_columns(self.weights))
        return replace(self, weights=weights, event_weighting=self.event_weighting.as_of(update.histories))

    def validate(self, n_users: int, n_items: int) -> bool:
        return self.weights.has_shape(n_items, n_items)
