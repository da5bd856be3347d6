"""Popularity: one list for everybody, and the yardstick for every other model.

    by="likes"    the number of users who liked the item
    by="blend"    0.3 × its number of ratings + 0.7 × its mean rating
    by="ranking"  0.5 × its mean rating + 0.3 × the user's mean + 0.2 × ln(1 + its number of ratings)

With a `half_life`, each like or rating counts 2^(−age / half_life), which makes the list trending.
Mean ratings stay unweighted.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from penchant.data.histories import Histories
from penchant.errors import PenchantError
from penchant.models.base import Fitted, Model, Queries
from penchant.models.context import FitContext
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import EventWeighting, HalfLife, Recency
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.dense import Products, Vectors

_ANYONE = Vectors.of(offsets=np.zeros(1))
_WEIGHTS = {"blend": (0.3, 0.7, 0.0), "ranking": (0.2, 0.5, 0.3)}  # count, item mean, user mean


@dataclass(frozen=True, kw_only=True)
class Popular(Model):
    """The most liked items, or the trending ones."""

    name = "popular"
    predicts_ratings = False
    search_priority = 0

    by: Annotated[Literal["likes", "blend", "ranking"], Meta(description="The formula.")] = "likes"
    half_life: HalfLife = None
    count_weight: Annotated[
        float | None, Meta(description="Of the number of ratings: 0.3 in blend, 0.2 in ranking.")
    ] = None
    mean_weight: Annotated[
        float | None, Meta(description="Of the item's mean rating: 0.7 in blend, 0.5 in ranking.")
    ] = None
    user_weight: Annotated[
        float | None, Meta(description="Of the user's mean rating: 0 in blend, 0.3 in ranking.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.by == "likes" and {self.count_weight, self.mean_weight, self.user_weight} != {None}:
            raise PenchantError("count_weight, mean_weight and user_weight need by=blend or by=ranking.")

    @property
    def needs_ratings(self) -> bool:
        return self.by != "likes"

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return {"half_life": space.half_life(11, 2)}

    def fit(self, histories: Histories, context: FitContext) -> PopularFit:
        if self.by == "likes":
            likes = EventWeighting.of(histories, "binary", self.half_life).likes(histories)
            counts = likes.column_counts.astype(float) if likes.is_binary else likes.column_sums()
            return PopularFit(Vectors.of(offsets=counts), 0.0, 0.0)

        chosen = (self.count_weight, self.mean_weight, self.user_weight)
        count_weight, mean_weight, user_weight = (
            usual if weight is None else weight
            for weight, usual in zip(chosen, _WEIGHTS[self.by], strict=True)
        )
        ratings = histories.events
        rated = ratings.column_counts > 0
        counts = ratings.column_counts.astype(float)
        means = ratings.column_sums() / np.maximum(counts, 1)
        if recency := Recency.of(histories, self.half_life):
            counts = ratings.with_values(recency.of_events(histories)).column_sums()
        scores = count_weight * (counts if self.by == "blend" else np.log1p(counts)) + mean_weight * means
        mean = float(ratings.values.mean(dtype=np.float64))
        return PopularFit(Vectors.of(offsets=scores, known=rated), user_weight, mean)


@dataclass(frozen=True, eq=False)
class PopularFit(Fitted):
    tag = "popular"

    items: Vectors
    user_weight: float
    mean: float
    """Stands in for the mean rating of a user who has none."""

    def score(self, queries: Queries) -> Products:
        if not self.user_weight:
            return Products(_ANYONE, np.zeros(len(queries), np.int32), self.items)
        ratings = queries.own_histories().events
        counts = ratings.row_counts
        means = np.where(counts > 0, ratings.row_sums() / np.maximum(counts, 1), self.mean)
        users = Vectors.of(offsets=self.user_weight * means)
        return Products(users, np.arange(len(queries), dtype=np.int32), self.items)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        return Explanation(baseline=self.score(queries).offsets_at(listed))

    def validate(self, n_users: int, n_items: int) -> bool:
        return self.items.has_shape(n_items, 0)
