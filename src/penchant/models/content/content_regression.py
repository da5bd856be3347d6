"""Content regression: each user's ratings as a linear function of the items' features.

For each user, minimises ½ Σ (θ·x + intercept − rating)² + (λ/2) ‖θ‖² over their ratings, where x is the
item's features as given: numbers unscaled, and 1 or 0 for each label. The intercept is not penalised. It is
one half-step of ALS, with the features as the fixed side.
"""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.simd import padded_zeros
from penchant.models.base import Fitted, Model, Queries
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import FactorFit, factor_bytes
from penchant.models.factors import alternating
from penchant.models.factors.alternating import Terms
from penchant.models.search_space import SearchSpace
from penchant.runtime.options import Count, NonNegative
from penchant.scoring.attribution import Attributions, Explanation, ListedItems
from penchant.scoring.dense import Vectors


@dataclass(frozen=True, kw_only=True)
class ContentRegression(Model):
    """Each user's own weights on the items' features."""

    name = "content-regression"
    needs_ratings = needs_features = True

    regularization: Annotated[NonNegative, Meta(description="λ, the penalty on the weights.")] = 10.0
    terms: Annotated[Count, Meta(description="How many of the commonest labels and words to use.")] = 100

    def memory(self, histories: Histories) -> int:
        return 3 * factor_bytes(histories, self.terms)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return {"regularization": space.scale("regularization", 0.1, 300)}

    def fit(self, histories: Histories, context: FitContext) -> RegressionFit:
        assert context.items is not None
        is_number = np.concatenate(
            [
                np.full(len(column.names()), column.kind in ("number", "embedding"))
                for column in context.items.encoder.columns
            ]
        )
        by_count = np.argsort(-context.items.plain.column_counts, kind="stable")
        used = np.union1d(np.flatnonzero(is_number), by_count[~is_number[by_count]][: self.terms]).astype(
            np.int32
        )
        items = _item_vectors(context.items, used)
        unfitted = RegressionFit(Vectors.of(items.factors[:0]), items, used, self.regularization)
        return replace(unfitted, users=unfitted.fold_in(histories))

    def update(self, fitted: Fitted, update: Update) -> Fitted:
        assert isinstance(fitted, RegressionFit)
        assert update.context.items is not None
        grown = replace(
            fitted,
            users=update.users.of_vectors(fitted.users),
            items=_item_vectors(update.context.items, fitted.used),
        )
        return grown.with_users_refreshed(update)


def _item_vectors(features: Features, used: NDArray[np.int32]) -> Vectors:
    return Vectors.of(features.plain.to_scipy()[:, used].toarray())


@dataclass(frozen=True, eq=False)
class RegressionFit(FactorFit):
    """An item's vector is its features, a user's is their weights, and their offset is the intercept."""

    tag = "content-regression"

    used: NDArray[np.int32]
    regularization: float

    @functools.cached_property
    def _column_moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Means and variances over the catalogue, so that a user's weights do not depend on the batch."""
        return self.items.factors.mean(axis=0, dtype=np.float64), self.items.factors.var(
            axis=0, dtype=np.float64
        )

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        ratings, width = histories.events, self.items.width
        means = ratings.row_sums() / np.maximum(ratings.row_counts, 1)
        centred, fixed, _ = alternating.in_use(
            ratings.with_values(ratings.values - np.repeat(means, ratings.row_counts)),
            self.items.factors,
            width + 1,
        )
        # Centring both sides moves only the intercept, and keeps a column such as the year from swamping it.
        centre, spread = self._column_moments
        fixed[:, :width] -= centre
        fixed[:, width] = 1
        solved = padded_zeros(len(ratings), width + 1)
        alternating.solve(
            *(centred, fixed, solved, Terms(weight=1.0, target_slope=1.0)),
            alternating.row_penalties(ratings.row_counts, self.regularization, 0, 1),
            diagonal=np.zeros(0),
            spread=np.append(spread, 1),
            penalised=width,
            steps=alternating.exact_steps(width),
        )
        weights = solved[:, :width]
        # Equal ratings leave every weight at 0 and every item tied, so the fallback knows better.
        differences = ratings.values != ratings.values[ratings.row_start[ratings.entry_rows()]]
        has_taste = ratings.with_values(differences.astype(np.float32)).row_sums() > 0
        return Vectors.of(weights, means + solved[:, width] - (weights * centre).sum(axis=1), has_taste)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        """A feature that nearly every item has, such as the year, counts by its distance from the mean."""
        scores, (count, places) = self.score(queries), listed.shape
        weights = scores.queries.factors[scores.rows]
        features = np.broadcast_to(self.used, weights.shape)
        causes = SparseRows.from_places(
            features, weights, np.ones(weights.shape, bool), int(self.used.max()) + 1
        )
        attributions = replace(Attributions.zeros(causes, listed), of_features=True)
        amounts = (self.items.factors[listed] - self._centre) * weights[:, None]
        attributions.amounts[:, :places] = amounts.transpose(0, 2, 1).reshape(
            count * self.items.width, places
        )
        return Explanation((attributions,), scores.offsets_at(listed) + (weights @ self._centre)[:, None])

    @functools.cached_property
    def _centre(self) -> NDArray[np.float32]:
        return self.items.factors.mean(axis=0) * ((self.items.factors != 0).mean(axis=0) > 0.9)

    def similar(self, items: NDArray[np.int32]) -> None:
        return None  # unscaled features have no meaningful cosine, and the fallback's weighted ones do

    def features_in_use(self) -> NDArray[np.int32]:
        return self.used

    def validate(self, n_users: int, n_items: int) -> bool:
        return super().validate(n_users, n_items) and self.used.shape == (self.items.width,)
