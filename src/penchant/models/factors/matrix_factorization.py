"""Matrix factorisation for ratings: a vector θ for each user and x for each item.

Predicts μ + b_user + b_item + θ·x, and minimises over the rated pairs

    J = ½ Σ (prediction − rating)² + (λ/2) (Σ‖θ‖² + Σ‖x‖²) + (damping/2) (Σ b_user² + Σ b_item²)

With `biases=False` the prediction is θ·x alone. `solvers.py` has the three ways to minimise J.

Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems" (2009).
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.attributes.features import Features
from penchant.data.histories import Histories
from penchant.data.sparse import Size
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.base import Model, Queries
from penchant.models.baselines.bias import Damping
from penchant.models.context import FitContext
from penchant.models.factor_fit import (
    FactorFit,
    Factors,
    FrequencyScaling,
    factor_bytes,
    require_finite,
    standardised,
)
from penchant.models.factors import alternating, solvers
from penchant.models.factors.solvers import Penalty, Problem, Side
from penchant.models.search_space import SearchSpace, rounded
from penchant.runtime import parallel, progress
from penchant.runtime.options import Count, NonNegative
from penchant.scoring.attribution import Explanation, ListedItems, through_ridge
from penchant.scoring.dense import Vectors

_ITERATIONS = {"als": 15, "sgd": 30, "gd": 100}
_DEFAULT_SCALING = (
    0.7  # with one λ for all, a log whose counts are very uneven is fitted worse than by biases
)


@dataclass(frozen=True, kw_only=True)
class MatrixFactorization(Model):
    """Factors and biases that predict ratings."""

    name = "mf"
    rating_search_priority = 1
    needs_ratings = True

    factors: Factors = 48
    regularization: Annotated[
        NonNegative | None,
        Meta(description="λ. By default it follows the spread of the ratings and the size of the data."),
    ] = None
    iterations: Annotated[
        Count | None, Meta(description="Passes over the ratings: 15 for als, 30 for sgd, 100 for gd.")
    ] = None
    biases: Annotated[bool, Meta(description="Add the mean, and a bias for each user and item.")] = True
    solver: Annotated[
        Literal["als", "sgd", "gd"],
        Meta(description="Alternating least squares, stochastic descent, or full-batch descent."),
    ] = "als"
    damping: Damping = 3.0
    frequency_scaling: Annotated[
        FrequencyScaling | None,
        Meta(description="Scales each vector's λ by its count to this power: 0.7, or 0 if λ is given."),
    ] = None
    learning_rate: Annotated[
        float, Meta(gt=0, description="The first step of sgd, for ratings scaled to a spread of 1.")
    ] = 0.06

    def memory(self, histories: Histories) -> int:
        return (7 if self.solver == "gd" else 3) * factor_bytes(histories, self.factors)

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        ratings, scaling = space.histories.events, space.between("frequency_scaling", 0.2, 1)
        usual = _default_strength(Size.of(ratings), scaling) * float(ratings.values[:1_000_000].std())
        return {
            "factors": space.step("factors", [16, 32, 48, 64, 96]),
            "regularization": rounded(usual * space.scale("regularization", 0.5, 2)),
            "frequency_scaling": scaling,
            "damping": space.scale("damping", 1, 20),
        }

    @property
    def passes(self) -> int:
        return self.iterations or _ITERATIONS[self.solver]

    def penalties(self, size: Size, unit: float) -> list[Penalty]:
        """The users' and the items', for ratings divided by their spread, `unit`."""
        if self.regularization is None:
            scaling = _DEFAULT_SCALING if self.frequency_scaling is None else self.frequency_scaling
            strength = _default_strength(size, scaling)
        else:
            strength, scaling = self.regularization / unit, self.frequency_scaling or 0.0
        return [Penalty(strength, scaling, typical, self.damping) for typical in size.typical_counts]

    def fit(self, histories: Histories, context: FitContext) -> RatingFit:
        # The solvers work on ratings of spread 1. Scaling λ and the result to match leaves J the same.
        scaled, mean, unit = standardised(histories.events, centre=self.biases)
        problem = Problem(scaled, self.factors, self.biases, *self.penalties(Size.of(scaled), unit))

        rng = np.random.default_rng(context.seed)
        users, items = problem.start(rng, spare=self.biases and self.solver == "als")
        for number, side in enumerate((users, items)):
            context.warm(number, side.factors, self.factors, unit**-0.5)
        if self.solver == "sgd":
            run = solvers.stochastic_descent(problem, users, items, self.learning_rate, self.passes, rng)
        elif self.solver == "als":
            run = solvers.alternate(problem, users, items, self.passes)
        else:
            run = solvers.descend(problem, users, items)
        losses = []
        with parallel.single_threaded_blas(), np.errstate(all="ignore"):
            for _ in progress.steps("Fitting mf", self.passes):
                losses.append(next(run) * unit**2)
                require_finite(losses[-1], fix="Lower learning_rate, or raise regularization.")

        return RatingFit(
            side_vectors(users, self.factors, unit, mean, scaled.row_counts > 0),
            side_vectors(items, self.factors, unit, 0.0, scaled.column_counts > 0),
            *(mean, unit, self.biases, problem.user_penalty, tuple(losses), self.solver == "als"),
        )


def _default_strength(size: Size, scaling: float) -> float:
    """λ for ratings of spread 1.

    λ removes the directions whose singular value is below it. It is set near the size of those that
    noise gives a matrix of this shape, but on tiny data well below the largest that it could have.
    Noise is strongest in the longest rows. The more `scaling` holds those back, the less the others need.
    """
    per_user, per_item = size.typical_counts
    by_chance = max(0.8 * (per_user**0.5 + per_item**0.5), 12.0)
    largest = max(per_user * per_item, size.longest) ** 0.5
    return float(min(by_chance, 0.4 * largest)) * (1 - 0.35 * scaling)


def side_vectors(side: Side, width: int, unit: float, mean: float, known: np.ndarray) -> Vectors:
    """One side's result, on the ratings' own scale."""
    return Vectors.of(side.factors[:, :width] * np.float32(unit**0.5), mean + unit * side.biases, known)


@dataclass(frozen=True, eq=False)
class RatingFit(FactorFit):
    """A user's offset is μ + b_user, and an item's is b_item."""

    tag = "mf"

    rates = True

    mean: float
    unit: float
    biases: bool
    penalty: Penalty
    losses: tuple[float, ...]
    solved: bool = True
    """Whether a stored vector solves its history's regression. Descent stops short of that."""

    def fold_in(self, histories: Histories, features: Features | None = None) -> Vectors:
        width = self.items.width
        rated = histories.events.where(self.items.known[histories.events.columns])
        scaled = rated.with_values((rated.values - self.mean) / self.unit)
        ratings, factors, used = alternating.in_use(scaled, self.items.factors, width + self.biases)
        factors /= np.float32(self.unit**0.5)
        items = Side(factors, self.items.offsets[used] / np.float32(self.unit))
        users = Side(padded_zeros(len(ratings), width + self.biases), np.zeros(len(ratings), np.float32))
        steps = alternating.exact_steps(width)
        solvers.solve_side(ratings, users, items, self._spread, self.penalty, self.biases, steps)
        return side_vectors(users, width, self.unit, self.mean, ratings.row_counts > 0)

    def explain(self, queries: Queries, listed: ListedItems) -> Explanation:
        if queries.stored and not self.solved:
            return super().explain(queries, listed)
        width, events = self.items.width, queries.own_histories().events
        rated = events.where(self.items.known[events.columns])
        diagonals = np.repeat(self.penalty.of_rows(rated.row_counts)[:, None], width + self.biases, axis=1)
        diagonals[:, width:] = self.penalty.damping
        targets = rated.values - self.mean - self.items.offsets[rated.columns]
        personal = through_ridge(rated.as_ones(), targets, self._standard_items, diagonals, width, listed)
        return Explanation(personal.parts, self.score(queries).offsets_at(listed))

    @functools.cached_property
    def _standard_items(self) -> NDArray[np.float32]:
        """As the solvers see them, with a column of 1s for the user's bias."""
        factors = padded(self.items.factors / np.float32(self.unit**0.5), self.items.width + self.biases)
        factors[:, self.items.width : self.items.width + self.biases] = 1
        return factors

    @functools.cached_property
    def _spread(self) -> np.ndarray:
        return np.square(self.items.factors).mean(axis=0, dtype=np.float64) / self.unit

    def training_losses(self) -> Sequence[float]:
        return self.losses
