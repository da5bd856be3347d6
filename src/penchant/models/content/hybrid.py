"""Hybrid: implicit ALS whose vectors are pulled toward what their features predict, instead of toward 0.

    Σ c (p − θ·x)² + λ (Σ ‖θ − g W_user‖² + Σ ‖x − f W_item‖² + feature_penalty × (‖W_user‖² + ‖W_item‖²))

for a user's features g and an item's f. With many interactions a vector goes its own way, with few it stays
near the prediction, and with none it is the prediction. Features that predict nothing get weights near 0.

A few dozen factors cannot hold a rare tag, so the score adds a direct match of features: see `hybrid_mix.py`.

Agarwal and Chen, "Regression-based Latent Factor Models" (2009).
"""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import Size, SparseRows, side_by_side
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK
from penchant.kernels.simd import padded
from penchant.models.base import Queries
from penchant.models.content.content_similarity import match_attributions, profiles
from penchant.models.content.hybrid_mix import HybridMix, MixValidation, matches
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import factor_bytes, require_finite
from penchant.models.factors import alternating
from penchant.models.factors.implicit_als import ImplicitALS, ImplicitFit, System, known_vectors
from penchant.models.search_space import SearchSpace
from penchant.models.spectral import Gram, by_blocks, times
from penchant.runtime import parallel, progress
from penchant.runtime.options import NonNegative
from penchant.scoring.attribution import Explanation, ListedItems
from penchant.scoring.base import Scores
from penchant.scoring.blocks import Blocks
from penchant.scoring.dense import Vectors

_LAST_ITERATIONS = 3  # with the held-back likes in again


@dataclass(frozen=True, kw_only=True)
class Hybrid(ImplicitALS):
    """Factors that lean on features where interactions are few."""

    name = "hybrid"
    search_priority = 8
    is_for_features = True
    reads_user_features = True

    feature_penalty: Annotated[
        float, Meta(gt=0, description="Holds the features' weights back, relative to λ.")
    ] = 6.0
    content_weight: Annotated[
        NonNegative | None, Meta(description="Of the direct match of features. By default it is learnt.")
    ] = None
    popularity_damping: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="From 0 to 1, how far less known items are lifted. By default it is learnt."),
    ] = None

    def memory(self, histories: Histories) -> int:
        return 5 * factor_bytes(histories, self.factors)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        return super().search_space(space) | {
            "feature_penalty": space.scale("feature_penalty", 0.5, 20),
            "content_weight": space.step("content_weight", [0, 0.1, 0.2, 0.4, 0.8]),
            "popularity_damping": space.between("popularity_damping", 0, 0.8),
        }

    def fit(self, histories: Histories, context: FitContext) -> HybridFit:
        event_weighting, rng = self.event_weighting(histories), np.random.default_rng(context.seed)
        likes = event_weighting.likes(histories)
        features = _weighted(context.items, histories.n_items)
        mixes = HybridMix.choices(self.content_weight, self.popularity_damping)[
            : None if len(features.values) else 1
        ]
        trial = MixValidation.of(histories, likes, rng) if len(mixes) > 1 else None
        systems = self.systems(Size.of(likes), event_weighting)
        users, items = (
            _Side(vectors, _with_intercept(described, len(vectors)), system, self)
            for vectors, described, system in zip(
                self.starting_vectors(likes, context, rng),
                (context.users, context.items),
                systems,
                strict=True,
            )
        )
        mix = mixes[0]
        with parallel.single_threaded_blas(), np.errstate(all="ignore"):
            sizes = _alternate(users, items, likes if trial is None else trial.rest, self.iterations)
            if trial is not None:
                mix = trial.best(mixes, users.vectors, items.completed(items.regress()).factors, features)
                sizes = _alternate(users, items, likes, _LAST_ITERATIONS)
            user_weights, item_weights = users.regress(), items.regress()
        require_finite(users.vectors, items.vectors, sizes, fix="Lower confidence, or use weighting='log'.")
        return HybridFit(
            users.completed(user_weights),
            items.completed(item_weights),
            sizes,
            event_weighting,
            systems[0],
            systems[1],
            user_weights,
            item_weights,
            features,
            mix,
            likes.column_counts > 0,
        )


def _weighted(features: Features | None, count: int) -> SparseRows:
    return SparseRows.empty(count, 0) if features is None else features.weighted


def _with_intercept(features: Features | None, count: int) -> SparseRows:
    """The weighted features, and a last column of 1s."""
    return side_by_side([_weighted(features, count), SparseRows.one_each(np.zeros(count, np.int32), 1)])


def _predicted(features: SparseRows, weights: Matrix) -> Matrix:
    return by_blocks(weights, len(features), functools.partial(times, features.checked_against(len(weights))))


class _Side:
    """The users or the items during a fit. Those with no likes take no part in it, and stay 0."""

    def __init__(self, vectors: Matrix, features: SparseRows, system: System, model: Hybrid) -> None:
        self.vectors, self.features, self.system, self._model = vectors, features, system, model

    def learn_from(self, likes: SparseRows) -> None:
        self.likes, self._active = likes, likes.row_counts > 0
        self._gram = Gram(self.features.where(np.repeat(self._active, self.features.row_counts)))

    def regress(self) -> Matrix:
        return self._gram.ridge(self.vectors[:, : self._model.factors], self._model.feature_penalty)

    def solve(self, other: _Side, steps: int, overshoot: float) -> NDArray[np.float64]:
        sizes = alternating.align_axes(other.vectors, self.vectors, self._model.factors)
        priors = padded(_predicted(self.features, self.regress()))
        self.system.solve(
            self.likes, other.vectors, sizes, len(other.vectors), self.vectors, steps, overshoot, priors
        )
        return sizes

    def completed(self, weights: Matrix) -> Vectors:
        """With the prediction for each row that has features and no likes."""
        vectors = self.vectors[:, : self._model.factors].copy()
        cold = np.flatnonzero(~self._active & (self.features.row_counts > 1)).astype(np.int32)
        vectors[cold] = _predicted(self.features.take(cold), weights)
        return known_vectors(vectors, self._model.factors)


def _alternate(users: _Side, items: _Side, likes: SparseRows, iterations: int) -> NDArray[np.float64]:
    users.learn_from(likes)
    items.learn_from(likes.transposed())
    sizes = np.zeros(0)
    for iteration in progress.steps("Fitting hybrid", iterations):
        steps, item_overshoot, user_overshoot = alternating.pace(iteration, iterations)
        items.solve(users, steps, item_overshoot)
        sizes = users.solve(items, steps, user_overshoot)
    return sizes


@dataclass(frozen=True, eq=False)
class HybridFit(ImplicitFit):
    tag = "hybrid"

    user_weights: NDArray[np.float32]
    item_weights: NDArray[np.float32]
    item_features: SparseRows
    mix: HybridMix
    is_liked: NDArray[np.bool_]

    @functools.cached_property
    def _scaled_items(self) -> Vectors:
        return replace(self.items, factors=self.items.factors * self._scales[:, None])

    @functools.cached_property
    def _scales(self) -> NDArray[np.float32]:
        return self.mix.scales(self.items.factors, self.is_liked)

    def user_priors(self, features: Features | None, count: int) -> Matrix:
        weights = self.user_weights[-1:] if features is None else self.user_weights  # the intercept is last
        return padded(_predicted(_with_intercept(features, count), weights))

    def item_priors(self, features: Features | None, count: int) -> Matrix:
        return padded(_predicted(_with_intercept(features, count), self.item_weights))

    def score(self, queries: Queries) -> Scores:  # type: ignore[override]
        products = replace(super().score(queries), items=self._scaled_items)
        if not self.mix.content_weight:
            return products
        user_profiles = profiles(self.event_weighting.of_queries(queries)[0], self.item_features)
        user_profiles = user_profiles.with_values(user_profiles.values * self.mix.content_weight)

        def vectors_of(positions: NDArray[np.int32]) -> Matrix:
            rows = products.rows[positions]
            return products.queries.factors[rows] * (rows >= 0)[:, None]

        def compute(positions: NDArray[np.int32]) -> Matrix:
            block = matches(self.item_features, user_profiles.take(positions))
            # Always a whole block, since BLAS rounds a narrower product differently.
            block += products.items.factors @ vectors_of(np.resize(positions, BLOCK)).T
            return block

        def of_item(item: int) -> NDArray[np.float32]:
            described = self.item_features.take(np.array([item], np.int32)).to_scipy().toarray()[0]
            return (
                vectors_of(np.arange(len(queries), dtype=np.int32)) @ products.items.factors[item]
                + user_profiles.to_scipy() @ described
            )

        return Blocks(compute, of_item)

    def _pulls(self, queries: Queries, penalties: Matrix) -> Matrix:
        described = queries.features
        if queries.stored and queries.stored_features:
            described = queries.stored_features.take(queries.rows.clip(0))
        return self.user_priors(described, len(queries)) * penalties

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        plain, scales = super().explain(queries, listed), self._scales[listed]
        parts, likes = [plain.parts[0].scaled(scales)], self.event_weighting.of_queries(queries)[0]
        if weight := self.mix.content_weight:
            attributions = match_attributions(likes, self.item_features, self.item_features, listed)
            parts.append(attributions.scaled(np.full((len(likes), 1), weight)))
        # Whoever has no likes has the prior itself, and not the solution that it pulls on.
        whole = replace(super().score(queries), items=self._scaled_items).products_at(listed)
        return Explanation(
            tuple(parts), np.where(likes.row_counts[:, None] > 0, plain.baseline * scales, whole)
        )

    def updated(self, update: Update) -> HybridFit:
        features = _weighted(update.context.items, update.items.count)
        is_liked = update.histories.likes.column_counts > 0
        return replace(super().updated(update), item_features=features, is_liked=is_liked)  # type: ignore[type-var,return-value]

    def validate(self, n_users: int, n_items: int) -> bool:
        widths = {weights.shape[1:] for weights in (self.user_weights, self.item_weights)}
        return (
            super().validate(n_users, n_items)
            and self.is_liked.shape == (n_items,)
            and widths == {(self.items.width,)}
            and self.item_features.has_shape(n_items, len(self.item_weights) - 1)
        )
