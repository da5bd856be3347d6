"""Implicit ALS: factors for purchases, clicks and plays, where absence is weak evidence too.

Minimises, over all pairs of a user θ and an item x,

    Σ c (p − θ·x)² + λ (Σ‖θ‖² + Σ‖x‖²)

with p = 1 and c = 1 + confidence × weight on liked pairs, and p = 0 and c = 1 on all others.

Hu, Koren and Volinsky, "Collaborative Filtering for Implicit Feedback Datasets" (2008). Scaling λ by
frequency follows Rendle et al., "Revisiting the Performance of iALS" (2022).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant import parallel, progress
from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.lanes import padded_zeros
from penchant.models import alternating
from penchant.models.alternating import Matrix, Terms
from penchant.models.evidence import Evidence, RankingModel, Weighting
from penchant.models.factors import FactorFit, Factors, FrequencyScaling, factor_bytes, require_finite
from penchant.models.shapes import Vectors
from penchant.options import Count, NonNegative

_STEPS = 2
# The other side will move the same way next, so going half as far again halves the iterations needed.
_OVERSHOOT = 1.5


@dataclass(frozen=True, kw_only=True)
class ImplicitALS(RankingModel):
    """Factors for implicit feedback, by alternating least squares."""

    name = "ials"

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

    def fit(self, histories: Histories, seed: int) -> "ImplicitFit":
        evidence = self.evidence(histories)
        by_user = evidence.likes(histories)
        by_item = by_user.transposed()
        confidence, regularization = self._settings(by_user, by_item)
        system, item_system = (
            System(
                confidence,
                regularization,
                self.frequency_scaling,
                rows.typical_count,
                evidence.recency is not None,
            )
            for rows in (by_user, by_item)
        )

        rng = np.random.default_rng(seed)
        users = alternating.random_factors(len(by_user), self.factors, 0.1, rng)
        users[by_user.row_counts == 0] = 0
        items = padded_zeros(len(by_item), self.factors)
        sizes = np.zeros(self.factors)
        with parallel.single_threaded_blas(), np.errstate(all="ignore"):
            for iteration in progress.steps("Fitting ials", self.iterations):
                overshoot = _OVERSHOOT if iteration > 0 else 1.0
                sizes = alternating.align_axes(users, items, self.factors)
                item_system.solve(by_item, users, sizes, len(users), items, _STEPS, overshoot)
                if iteration == self.iterations - 1:
                    overshoot = 1.0  # so that a stored vector is what its history would fold in to
                sizes = alternating.align_axes(items, users, self.factors)
                system.solve(by_user, items, sizes, len(items), users, _STEPS, overshoot)
        require_finite(users, items, sizes, mend="Lower confidence, or use weighting='log'.")
        return ImplicitFit(
            _vectors(users, self.factors), _vectors(items, self.factors), sizes, evidence, system
        )

    def _settings(self, by_user: SparseRows, by_item: SparseRows) -> tuple[float, float]:
        """The confidence and λ, each as given or else from the data.

        λ removes the directions whose singular value is below it. It is set near the size of those
        that chance gives a matrix of this shape, but on tiny data well below the largest.
        """
        per_user, per_item = by_user.typical_count, by_item.typical_count
        density = per_user / max(int(np.count_nonzero(by_item.row_counts)), 1)
        weight = float(by_user.values.mean(dtype=np.float64)) if len(by_user.values) else 1.0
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

    def solve(
        self,
        likes: SparseRows,
        fixed: Matrix,
        sizes: NDArray[np.float64],
        n_fixed: int,
        solutions: Matrix,
        steps: int,
        overshoot: float = 1.0,
    ) -> None:
        """`sizes` is the diagonal of the whole other side's Gram matrix, over its `n_fixed` rows."""
        penalties = alternating.row_penalties(
            likes.row_counts, self.regularization, self.frequency_scaling, self.typical_count
        )
        terms = Terms(0.0, self.confidence, 1.0 - self.fades, self.confidence + self.fades)
        alternating.solve(
            *(likes, fixed, solutions, terms, penalties),
            diagonal=sizes,
            spread=sizes / n_fixed,
            penalised=len(sizes),
            steps=steps,
            overshoot=overshoot,
        )


def _vectors(factors: Matrix, width: int) -> Vectors:
    return Vectors.of(factors[:, :width], known=np.asarray(factors.any(axis=1)))


@dataclass(frozen=True, eq=False)
class ImplicitFit(FactorFit):
    item_gram: NDArray[np.float64]
    """The diagonal of XᵀX for the item factors X, which are turned so that the rest is 0."""
    evidence: Evidence
    system: System

    def fold_in(self, histories: Histories) -> Vectors:
        width = self.items.width
        likes, fixed, _ = alternating.in_use(self.evidence.likes(histories), self.items.factors)
        users = padded_zeros(len(likes), width)
        steps = alternating.exact_steps(width)
        self.system.solve(likes, fixed, self.item_gram, len(self.items.known), users, steps)
        return _vectors(users, width)

    def suits(self, n_users: int, n_items: int) -> bool:
        return super().suits(n_users, n_items) and self.item_gram.shape == (self.items.width,)
