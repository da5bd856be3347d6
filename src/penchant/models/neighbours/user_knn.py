"""User neighbours: what people like you liked.

An item's score is the sum of the similarities of the user's nearest `neighbors` who liked it. A predicted
rating is the biases, plus the similarity-weighted mean of those neighbours' residuals on the item.
`similarity.py` has the measures.

Resnick et al., "GroupLens: An Open Architecture for Collaborative Filtering of Netnews" (1994).
"""

import functools
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.attribution import through_neighbours
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Fitted, Predictions, Queries
from penchant.models.baselines.bias import BiasFit
from penchant.models.context import FitContext, Update
from penchant.models.neighbours.outliers import outliers, without_outliers
from penchant.models.neighbours.similarity import Measure, NeighbourModel, mean_residuals, residuals_of
from penchant.models.weighting import EventWeighting
from penchant.scoring.attribution import Attributions, Explanation, ListedItems
from penchant.scoring.sparse import SparseProducts


@dataclass(frozen=True, kw_only=True)
class UserKNN(NeighbourModel):
    """What the most similar users liked."""

    name = "user-knn"
    search_priority = 9
    memory_advice = "Use fewer neighbors."

    def memory(self, histories: Histories) -> int:
        return 20 * histories.n_users * min(self.neighbors, histories.n_users)

    def operations(self, histories: Histories) -> float:
        counts = histories.events.column_counts
        return float(np.square(counts[~outliers(counts)], dtype=float).sum()) + histories.n_users**2 / 16

    def fit(self, histories: Histories, context: FitContext) -> UserNeighboursFit:
        event_weighting = self.event_weighting(histories)
        unlinked = UserNeighboursFit.without_neighbours(
            histories, self.measure(event_weighting.likes(histories)), event_weighting, self.biases(histories)
        )
        return unlinked.with_neighbours_of(np.arange(histories.n_users, dtype=np.int32))


@dataclass(frozen=True, eq=False)
class UserNeighboursFit(Fitted):
    tag = "user-knn"

    neighbours: SparseRows
    likes: SparseRows
    residuals: SparseRows | None
    """Items by users."""
    measure: Measure
    event_weighting: EventWeighting
    biases: BiasFit | None

    @classmethod
    def without_neighbours(
        cls, histories: Histories, measure: Measure, event_weighting: EventWeighting, biases: BiasFit | None
    ) -> UserNeighboursFit:
        residuals = (
            None
            if biases is None
            else residuals_of(histories.events, biases.users.offsets, biases.items.offsets).transposed()
        )
        return cls(
            SparseRows.empty(histories.n_users, histories.n_users),
            event_weighting.likes(histories),
            residuals,
            measure,
            event_weighting,
            biases,
        )

    def with_neighbours_of(self, users: NDArray[np.int32]) -> UserNeighboursFit:
        by_item, sizes = self._compared
        nearest = self.measure.nearest(by_item.transposed().take(users), by_item, sizes, itself=users)
        return replace(self, neighbours=self.neighbours.with_rows(users, nearest))

    def updated(self, update: Update) -> UserNeighboursFit:
        measure, event_weighting = (
            replace(self.measure, n_rows=update.users.count),
            self.event_weighting.as_of(update.histories),
        )
        fresh = self.without_neighbours(
            update.histories, measure, event_weighting, cast("BiasFit | None", update.biases)
        )
        kept = update.users.of_rows(update.users.of_columns(self.neighbours))
        return replace(fresh, neighbours=kept).with_neighbours_of(update.touched_users)

    @functools.cached_property
    def _compared(self) -> tuple[SparseRows, NDArray[np.float64]]:
        """The users as they are compared, by item, and their sizes."""
        if self.residuals and self.measure.kind == "pearson":
            return without_outliers(self.residuals), np.ones(len(self.likes))
        rows = self._weighted(self.likes)
        return rows.transposed(), self.measure.sizes(rows)

    @functools.cached_property
    def _outliers(self) -> NDArray[np.bool_] | None:
        """Items with so many users that they are not compared on, if there are any."""
        left_out = outliers(self.likes.column_counts)
        return left_out if left_out.any() else None

    def _weighted(self, likes: SparseRows) -> SparseRows:
        compared = likes if self._outliers is None else likes.where(~self._outliers[likes.columns])
        return self.measure.weighted(compared, self.likes.column_counts)

    @functools.cached_property
    def _compared_by_user(self) -> SparseRows:
        return self._compared[0].transposed()

    def _as_compared(self, queries: Queries) -> SparseRows:
        histories = queries.own_histories()
        if self.biases and self.measure.kind == "pearson":
            offsets = self.biases.fold_in(histories).offsets
            return residuals_of(histories.events, offsets, self.biases.items.offsets)
        return self._weighted(self.event_weighting.likes(histories))

    def score(self, queries: Queries) -> SparseProducts:
        if queries.stored:
            return SparseProducts(self.neighbours, queries.rows, self.likes)
        nearest = self.measure.nearest(self._as_compared(queries), *self._compared)
        return SparseProducts(nearest, np.arange(len(queries), dtype=np.int32), self.likes)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """In the user's own items, and never in the neighbours, who are other people."""
        scores, own = self.score(queries), self._as_compared(queries)
        attributions, unset = Attributions.zeros(own, listed), np.full((2, own.n_columns), -1, np.int32)
        through_neighbours(
            *(*own.arrays, *scores.left.take(scores.rows).arrays, *self._compared_by_user.arrays),
            *(
                *self.likes.arrays,
                listed,
                attributions.amounts,
                unset[0],
                unset[1],
                padded_zeros(1, listed.shape[1]),
            ),
        )
        return Explanation((attributions,))

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        """The cosine of two items' users."""
        by_item, sizes = self._by_item
        return SparseProducts(by_item, items, self.likes, row_sizes=sizes, column_sizes=sizes)

    @functools.cached_property
    def _by_item(self) -> tuple[SparseRows, NDArray[np.float64]]:
        return self.likes.transposed(), np.sqrt(self.likes.with_values(self.likes.values**2).column_sums())

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        if self.biases is None or self.residuals is None:
            return super().predict(users, items, times)
        nearby = mean_residuals(items, users.rows, self.residuals, self.neighbours)
        return Predictions(self.biases.predict(users, items, times).values + nearby)

    def validate(self, n_users: int, n_items: int) -> bool:
        return (
            self.neighbours.has_shape(n_users, n_users)
            and self.likes.has_shape(n_users, n_items)
            and (self.residuals is None or self.residuals.has_shape(n_items, n_users))
            and (self.biases is None or self.biases.validate(n_users, n_items))
            and self.measure.neighbors > 0
        )
