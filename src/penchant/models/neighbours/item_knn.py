"""Item neighbours: people who liked this also liked that.

Each item keeps its nearest `neighbors`. Its score is the sum of its similarities to those that the user
liked, each times (its popularity / theirs)^`popularity`. A predicted rating is the biases, plus the
similarity-weighted mean of the user's own residuals on those neighbours. `similarity.py` has the measures.

Sarwar et al., "Item-Based Collaborative Filtering Recommendation Algorithms" (2001). The tilt toward the more
popular item is that of Aiolli's asymmetric cosine (2013).
"""

from dataclasses import dataclass
from typing import Annotated, Any, cast

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.models.base import Predictions, Queries
from penchant.models.baselines.bias import BiasFit
from penchant.models.context import FitContext, Update
from penchant.models.neighbours.item_weights import ItemWeightsFit
from penchant.models.neighbours.outliers import without_outliers
from penchant.models.neighbours.similarity import NeighbourModel, mean_residuals, residuals_of
from penchant.models.search_space import SearchSpace
from penchant.scoring.sparse import SparseProducts


@dataclass(frozen=True, kw_only=True)
class ItemKNN(NeighbourModel):
    """Items that the same users liked."""

    name = "item-knn"
    search_priority = 3
    memory_advice = "Use fewer neighbors."

    popularity: Annotated[
        float, Meta(ge=-1, le=1, description="Tilts each pair toward its more popular item.")
    ] = 0.25

    def memory(self, histories: Histories) -> int:
        return 32 * histories.n_items * min(self.neighbors, histories.n_items)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return super().search_space(space) | {"popularity": space.between("popularity", -0.2, 0.6)}

    def fit(self, histories: Histories, context: FitContext) -> ItemNeighboursFit:
        event_weighting, biases = self.event_weighting(histories), self.biases(histories)
        if biases and self.needs_ratings:
            by_user = residuals_of(histories.events, biases.users.offsets, biases.items.offsets)
        else:
            by_user = event_weighting.likes(histories)
        by_user = without_outliers(by_user)
        plain = by_user.transposed()
        measure = self.measure(plain)
        by_item = measure.weighted(plain, by_user.row_counts)
        by_user = by_user if by_item is plain else by_item.transposed()
        neighbours = measure.nearest(
            by_item, by_user, measure.sizes(by_item), itself=np.arange(len(by_item), dtype=np.int32)
        )
        lift = np.maximum(plain.row_counts, 1) ** self.popularity
        return ItemNeighboursFit(
            neighbours.scaled(lift, 1 / lift).transposed(), event_weighting, neighbours, biases
        )


@dataclass(frozen=True, eq=False)
class ItemNeighboursFit(ItemWeightsFit):
    tag = "item-knn"

    neighbours: SparseRows
    biases: BiasFit | None

    def similar(self, items: NDArray[np.int32]) -> SparseProducts:
        return ItemWeightsFit(self.neighbours, self.event_weighting).similar(items)

    def predict(
        self, users: Queries, items: NDArray[np.int32], times: NDArray[np.int64] | None
    ) -> Predictions:
        if self.biases is None:
            return super().predict(users, items, times)
        distinct, raters = np.unique(users.rows, return_inverse=True)
        ratings = users.histories.events.take(distinct)
        residuals = residuals_of(ratings, self.biases.users.offsets[distinct], self.biases.items.offsets)
        nearby = mean_residuals(raters.astype(np.int32), items, residuals, self.neighbours)
        return Predictions(self.biases.predict(users, items, times).values + nearby)

    def updated(self, update: Update) -> ItemNeighboursFit:
        kept, neighbours = (
            super().updated(update),
            update.items.of_rows(update.items.of_columns(self.neighbours)),
        )
        return ItemNeighboursFit(
            kept.weights, kept.event_weighting, neighbours, cast("BiasFit | None", update.biases)
        )

    def validate(self, n_users: int, n_items: int) -> bool:
        return (
            super().validate(n_users, n_items)
            and self.neighbours.has_shape(n_items, n_items)
            and (self.biases is None or self.biases.validate(n_users, n_items))
        )
