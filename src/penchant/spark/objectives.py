"""The two kinds of ALS, as what a partition does with item vectors.

Users are solved from scratch each time, so they depend on the latest item vectors alone: a partition that
is lost costs one step to make again, however many iterations have run. On ratings, the last column of a
vector is its bias.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import Size, SparseRows
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.models.factor_fit import FactorFit
from penchant.models.factors import alternating, solvers
from penchant.models.factors.alternating import Terms
from penchant.models.factors.implicit_als import ImplicitALS, ImplicitFit, known_vectors
from penchant.models.factors.matrix_factorization import MatrixFactorization, RatingFit, side_vectors
from penchant.models.factors.solvers import Side
from penchant.models.weighting import EventWeighting
from penchant.scoring.dense import Vectors

_USER_STEPS = 6


@dataclass(frozen=True, eq=False)
class ItemProblem:
    """A partition's share of the items' regressions."""

    by_item: SparseRows
    users: Matrix


class ImplicitObjective:
    """Every pair counts, so the users' Gram matrix is part of each item's system."""

    counts_all_pairs = True
    overshoot = alternating.OVERSHOOT

    def __init__(self, model: ImplicitALS, event_weighting: EventWeighting, size: Size) -> None:
        self.width = self.factors = model.factors
        self._weighting, (self._users, self._items) = event_weighting, model.systems(size, event_weighting)
        self.terms = self._items.terms

    def ridge(self, counts: NDArray[np.int64]) -> Matrix:
        return self._items.of_counts(counts)[:, None]

    def item_problem(
        self, rows: SparseRows, by_item: SparseRows, items: Matrix, sizes: np.ndarray
    ) -> ItemProblem:
        users = padded_zeros(len(rows), self.width)
        self._users.solve(rows, padded(items), sizes, len(items), users, _USER_STEPS)
        return ItemProblem(by_item, users)

    def without_users(self, items: Matrix, sizes: np.ndarray, _: NDArray[np.bool_]) -> FactorFit:
        vectors = known_vectors(items, self.width)
        return ImplicitFit(Vectors.of(items[:0]), vectors, sizes, self._weighting, self._users, self._items)


class ExplicitObjective:
    counts_all_pairs = False
    overshoot = 1.0
    terms = solvers.RATING_TERMS

    def __init__(self, model: MatrixFactorization, mean: float, unit: float, size: Size) -> None:
        self.factors, self.width, self._biases = model.factors, model.factors + model.biases, model.biases
        self._mean, self._unit, (self._users, self._items) = mean, unit, model.penalties(size, unit)

    def ridge(self, counts: NDArray[np.int64]) -> Matrix:
        ridge = np.repeat(self._items.of_rows(counts)[:, None], self.width, axis=1)
        ridge[:, self.factors :] = self._items.damping
        return ridge

    def _side(self, items: Matrix) -> Side:
        return Side(padded(items[:, : self.factors], self.width), items[:, self.factors :].sum(axis=1))

    def item_problem(
        self, rows: SparseRows, by_item: SparseRows, items: Matrix, sizes: np.ndarray
    ) -> ItemProblem:
        rows, by_item = (one.with_values((one.values - self._mean) / self._unit) for one in (rows, by_item))
        users = Side(padded_zeros(len(rows), self.width), np.zeros(len(rows), np.float32))
        solvers.solve_side(
            rows, users, self._side(items), sizes / len(items), self._users, self._biases, _USER_STEPS
        )
        users.factors[:, self.factors : self.width] = 1
        return ItemProblem(by_item.with_values(by_item.values - users.biases[by_item.columns]), users.factors)

    def without_users(self, items: Matrix, _: np.ndarray, known: NDArray[np.bool_]) -> FactorFit:
        vectors = side_vectors(self._side(items), self.factors, self._unit, 0.0, known)
        nobody = Vectors.of(vectors.factors[:0])
        return RatingFit(nobody, vectors, self._mean, self._unit, self._biases, self._users, ())


def rows_of(histories: Histories, event_weighting: EventWeighting | None) -> SparseRows:
    return histories.events if event_weighting is None else event_weighting.likes(histories)


def pulls(problem: ItemProblem, terms: Terms, directions: Matrix) -> Matrix:
    """Items × width: Σ (t − w u·d) u over each item's entries here."""
    return alternating.pulls(problem.by_item, problem.users, padded(directions), terms)[
        :, : directions.shape[1]
    ]
