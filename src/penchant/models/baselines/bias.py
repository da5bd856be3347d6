"""Biases: how generous each user is, and how well liked each item.

Predicts μ + b_user + b_item, where μ is the mean rating and the biases minimise

    Σ (μ + b_user + b_item − rating)² + damping × (Σ b_user² + Σ b_item²)

Koren, "Factor in the Neighbors" (2010), section 2.1.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.kernels.biases import sweep_biases
from penchant.models.base import Model
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import FactorFit
from penchant.models.search_space import SearchSpace
from penchant.runtime import parallel
from penchant.runtime.options import Count, NonNegative
from penchant.scoring.dense import Vectors

Damping = Annotated[
    NonNegative, Meta(description="Pulls each bias toward 0, as that many average ratings would.")
]


@dataclass(frozen=True, kw_only=True)
class Bias(Model):
    """The mean rating, plus a bias for the user and one for the item."""

    name = "bias"
    rating_search_priority = 0
    needs_ratings = True

    damping: Damping = 3.0
    iterations: Annotated[Count, Meta(description="The most sweeps over the ratings.")] = 50

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return {"damping": space.scale("damping", 0.5, 50)}

    def fit(self, histories: Histories, context: FitContext) -> BiasFit:
        ratings = histories.events
        if not len(ratings.values):  # an update has forgotten every user
            middle = (histories.scale.low + histories.scale.high) / 2 if histories.scale else 0.0
            users, items = (
                Vectors.of(offsets=np.zeros(n), known=np.zeros(n, bool))
                for n in (len(ratings), histories.n_items)
            )
            return BiasFit(users, items, middle, self.damping)
        mean = float(ratings.values.mean(dtype=np.float64))
        counts, rated, raters = (ratings.column_counts, ratings.column_counts > 0, ratings.row_counts > 0)
        user_biases, item_biases = np.zeros(len(ratings), np.float32), np.zeros(len(counts))
        chunks = parallel.row_spans(ratings.row_start, max(500_000, 20 * len(counts)))

        def sweep(start: int, stop: int, item_offsets: NDArray[np.float32]) -> NDArray[np.float64]:
            sums = np.zeros(len(counts))
            arrays = (ratings.row_start, ratings.columns, ratings.values)
            sweep_biases(start, stop, *arrays, item_offsets, self.damping, user_biases, sums)
            return sums

        close_enough = 1e-5 * float(np.ptp(ratings.values))
        for _ in range(self.iterations):
            sums = sum(parallel.run(sweep, chunks, (mean + item_biases).astype(np.float32)))
            solved = (sums - mean * counts) / (np.maximum(counts, 1) + self.damping)
            # Moving every bias from the users to the items changes only the penalty. Sweeps are slow
            # to find the best such move, so it is made outright.
            shift = (user_biases.sum(dtype=np.float64) - solved.sum()) / (raters.sum() + rated.sum())
            solved[rated] += shift
            user_biases[raters] -= shift
            change, item_biases = np.abs(solved - item_biases).max(), solved
            if change <= close_enough:
                break
        users = Vectors.of(offsets=mean + user_biases.astype(np.float64), known=raters)
        return BiasFit(users, Vectors.of(offsets=item_biases, known=rated), mean, self.damping)


@dataclass(frozen=True, eq=False)
class BiasFit(FactorFit):
    """A user's offset is μ + b_user, and an item's is b_item."""

    tag = "bias"

    mean: float
    damping: float

    def updated(self, update: Update) -> None:
        return None

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        ratings = histories.events.where(self.items.known[histories.events.columns])
        excess = ratings.with_values(ratings.values - self.mean - self.items.offsets[ratings.columns])
        biases = excess.row_sums() / (np.maximum(ratings.row_counts, 1) + self.damping)
        return Vectors.of(offsets=self.mean + biases, known=ratings.row_counts > 0)
