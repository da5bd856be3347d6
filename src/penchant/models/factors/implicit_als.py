"""Implicit ALS: factors for purchases, clicks and plays, where absence is weak evidence too.

Minimises, over all pairs of a user θ and an item x,

    Σ c (p − θ·x)² + λ (Σ‖θ‖² + Σ‖x‖²)

with p = 1 and c = 1 + confidence × weight on liked pairs, and p = 0 and c = 1 on all others.

Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets" (2008). Scaling λ by
frequency follows Rendle et al., "Revisiting the Performance of iALS" (2022).
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import Size, SparseRows
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.base import Queries
from penchant.models.context import FitContext, Update
from penchant.models.factor_fit import (
    FactorFit,
    Factors,
    FrequencyScaling,
    factor_bytes,
    of_items,
    require_finite,
)
from penchant.models.factors import alternating
from penchant.models.factors.alternating import Terms
from penchant.models.search_space import SearchSpace, rounded
from penchant.models.weighting import EventWeighting, RankingModel, Weighting
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count, NonNegative
from penchant.scoring.attribution import Explanation, ListedItems, through_ridge
from penchant.scoring.dense import Vectors


@dataclass(frozen=True, kw_only=True)
class ImplicitALS(RankingModel):
    """Factors for implicit feedback, by alternating least squares."""

    name = "ials"
    search_priority = 2

    factors: Factors = 64
    regularization: Annotated[
        NonNegative | None, Meta(description="λ. By default it follows the size of the data.")
    ] = None
    confidence: Annotated[
        NonNegative | None,
        Meta(description="Extra weight on what was liked. By default, more for sparser data."),
    ] = None
    iterations: Annotated[Count, Meta(description="Passes over items and users.")] = 10
    weighting: Weighting = "auto"
    frequency_scaling: FrequencyScaling = 0.0

    def memory(self, histories: Histories) -> int:
        return 2 * factor_bytes(histories, self.factors)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options: dict[str, Any] = super().search_space(space) | {"confidence": None, "regularization": None}
        size = Size.of(replace(self, **options).event_weighting(space.histories).likes(space.histories))
        usual = replace(self, **options)._settings(size)[0]
        options["confidence"] = rounded(usual * space.scale("confidence", 0.1, 4))
        usual = replace(self, **options)._settings(size)[1]
        return options | {
            "regularization": rounded(usual * space.scale("regularization", 0.25, 3)),
            "factors": space.step("factors", [16, 32, 64, 128, 256, 512]),
            "frequency_scaling": space.between("frequency_scaling", 0, 0.8),
        }

    def fit(self, histories: Histories, context: FitContext) -> ImplicitFit:
        event_weighting = self.event_weighting(histories)
        by_user = event_weighting.likes(histories)
        by_item = by_user.transposed()
        system, item_system = self.systems(Size.of(by_user), event_weighting)
        users, items = self.starting_vectors(by_user, context, np.random.default_rng(context.seed))
        sizes = np.zeros(self.factors)
        with parallel.single_threaded_blas(), np.errstate(all="ignore"):
            for iteration in progress.steps("Fitting ials", self.iterations):
                steps, item_overshoot, user_overshoot = alternating.pace(iteration, self.iterations)
                sizes = alternating.align_axes(users, items, self.factors)
                item_system.solve(by_item, users, sizes, len(users), items, steps, item_overshoot)
                sizes = alternating.align_axes(items, users, self.factors)
                system.solve(by_user, items, sizes, len(items), users, steps, user_overshoot)
        require_finite(users, items, sizes, fix="Lower confidence, or use weighting='log'.")
        return ImplicitFit(
            known_vectors(users, self.factors),
            known_vectors(items, self.factors),
            sizes,
            event_weighting,
            system,
            item_system,
        )

    def starting_vectors(
        self, likes: SparseRows, context: FitContext, rng: np.random.Generator
    ) -> tuple[Matrix, Matrix]:
        users, items = (
            alternating.random_factors(len(likes), self.factors, 0.1, rng),
            padded_zeros(likes.n_columns, self.factors),
        )
        context.warm(0, users, self.factors)
        context.warm(1, items, self.factors)
        users[likes.row_counts == 0] = 0
        return users, items

    def systems(self, size: Size, event_weighting: EventWeighting) -> list[System]:
        settings, fades = self._settings(size), event_weighting.recency is not None
        return [System(*settings, self.frequency_scaling, typical, fades) for typical in size.typical_counts]

    def _settings(self, size: Size) -> tuple[float, float]:
        """The confidence and λ, each as given or else from the data.

        λ removes the directions whose singular value is below it. It is set near the size of those
        that chance gives a matrix of this shape, but on tiny data well below the largest.
        """
        (per_user, per_item), weight = size.typical_counts, size.mean
        density = per_user / size.columns
        confidence = 0.6 / density**0.5 / weight if self.confidence is None else self.confidence
        if self.regularization is not None:
            return confidence, self.regularization
        entry = 1 + confidence * weight
        by_chance = max(per_user**0.5 + per_item**0.5, 10.0) * entry**0.5
        return confidence, min(1.1 * by_chance, 0.3 * entry * (per_user * per_item) ** 0.5)


@dataclass(frozen=True)
class System:
    """The least-squares problem of one side's rows."""

    confidence: float
    regularization: float
    frequency_scaling: float
    typical_count: float
    fades: bool
    """Whether a pair of weight near 0 counts as unseen, as an old one should, rather than as barely liked."""

    @property
    def terms(self) -> Terms:
        return Terms(0.0, self.confidence, 1.0 - self.fades, self.confidence + self.fades)

    def penalties(self, likes: SparseRows) -> Matrix:
        return self.of_counts(likes.row_counts)

    def of_counts(self, counts: NDArray[np.int64]) -> Matrix:
        return alternating.row_penalties(
            counts, self.regularization, self.frequency_scaling, self.typical_count
        )

    def solve(
        self,
        likes: SparseRows,
        fixed: Matrix,
        sizes: NDArray[np.float64],
        n_fixed: int,
        solutions: Matrix,
        steps: int,
        overshoot: float = 1.0,
        priors: Matrix | None = None,
        only: NDArray[np.int32] | None = None,
    ) -> None:
        """`sizes` is the diagonal of the whole other side's Gram matrix, over its `n_fixed` rows."""
        penalties = self.penalties(likes)
        if only is not None:
            penalties[np.isin(np.arange(len(likes)), only, invert=True, kind="table")] = -1
        alternating.solve(
            *(likes, fixed, solutions, self.terms, penalties),
            diagonal=sizes,
            spread=sizes / n_fixed,
            penalised=len(sizes),
            steps=steps,
            overshoot=overshoot,
            priors=priors,
        )


def known_vectors(factors: Matrix, width: int) -> Vectors:
    return Vectors.of(factors[:, :width], known=np.asarray(factors.any(axis=1)))


def _or_priors(solved: Matrix, priors: Matrix | None, features: Features | None, width: int) -> Vectors:
    """A row that has features and no likes is its prior."""
    if priors is not None and features is not None:
        is_cold = ~solved.any(axis=1) & (features.weighted.row_counts > 0)
        solved[is_cold] = priors[is_cold]
    return known_vectors(solved, width)


@dataclass(frozen=True, eq=False)
class ImplicitFit(FactorFit):
    tag = "ials"

    item_gram: NDArray[np.float64]
    """The diagonal of XᵀX for the item factors X, which are turned so that the rest is 0."""
    event_weighting: EventWeighting
    system: System
    item_system: System

    def user_priors(self, features: Features | None, count: int) -> Matrix | None:
        """Where each user's vector is pulled, if not to 0."""
        return None

    def item_priors(self, features: Features | None, count: int) -> Matrix | None:
        return None

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        width = self.items.width
        likes, fixed, _ = alternating.in_use(self.event_weighting.likes(histories), self.items.factors)
        users, priors = padded_zeros(len(likes), width), self.user_priors(features, len(likes))
        self.system.solve(
            likes,
            fixed,
            self.item_gram,
            len(self.items.known),
            users,
            alternating.exact_steps(width),
            priors=priors,
        )
        return _or_priors(users, priors, features, width)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        likes, terms = self.event_weighting.of_queries(queries)[0], self.system.terms
        penalties = self.system.penalties(likes)[:, None]
        weights, targets = likes.values * terms.weight_slope, terms.target + likes.values * terms.target_slope
        ridge = (likes.with_values(weights), targets, self.items.padded, self.item_gram + penalties)
        return through_ridge(*ridge, self.items.width, listed, self._pulls(queries, penalties))

    def _pulls(self, queries: Queries, penalties: Matrix) -> Matrix | None:
        return None

    def fold_in_items(self, update: Update, new: NDArray[np.int32]) -> Vectors:
        width, features = (
            self.items.width,
            None if update.context.items is None else update.context.items.take(new),
        )
        fans, users, _ = alternating.in_use(
            of_items(self.event_weighting.likes(update.histories), new), self.users.factors
        )
        # The solver wants the users' Gram matrix diagonal, so turn the problem, and then the answer back.
        sizes, axes = np.linalg.eigh((self.users.factors.T @ self.users.factors).astype(np.float64))
        items, priors = padded_zeros(len(new), width), self.item_priors(features, len(new))
        turned_users, turned_priors = (
            None if side is None else padded(side[:, :width] @ axes) for side in (users, priors)
        )
        assert turned_users is not None
        self.item_system.solve(
            fans,
            turned_users,
            sizes.clip(0),
            len(self.users.known),
            items,
            alternating.exact_steps(width),
            priors=turned_priors,
        )
        return _or_priors(padded(items[:, :width] @ axes.T), priors, features, width)

    def grown(self, update: Update) -> Self:
        return replace(super().grown(update), event_weighting=self.event_weighting.as_of(update.histories))

    def with_users_refreshed(self, update: Update, only_unknown: bool = False) -> Self:
        """Known users take a few steps from where they are, which is far quicker than solving them anew."""
        if only_unknown:
            return super().with_users_refreshed(update, only_unknown)
        rows, width = update.touched_users[self.users.known[update.touched_users]], self.items.width
        users, likes = padded(self.users.factors), self.event_weighting.likes(update.histories)
        priors = self.user_priors(update.context.users, len(users))
        self.system.solve(
            likes,
            padded(self.items.factors),
            self.item_gram,
            len(self.items.known),
            users,
            alternating.STEPS,
            priors=priors,
            only=rows,
        )
        moved = replace(self, users=known_vectors(users, width))
        return moved.with_users_refreshed(update, only_unknown=True)

    def validate(self, n_users: int, n_items: int) -> bool:
        return super().validate(n_users, n_items) and self.item_gram.shape == (self.items.width,)
