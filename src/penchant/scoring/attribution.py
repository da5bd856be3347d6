"""A score taken apart: what each item of a history, or each feature, adds to it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels import attribution as kernels
from penchant.kernels.jit import Matrix
from penchant.kernels.simd import padded_zeros

ListedItems = NDArray[np.int32]
"""The items to explain, queries × places. −1 is a place to skip, and what stands for it is never read."""


@dataclass(frozen=True, eq=False)
class Attributions:
    causes: SparseRows
    """For each query, the items of its history, or else features."""
    amounts: Matrix
    """A row for each entry of `causes`, and a padded column for each place."""
    of_features: bool = False

    @classmethod
    def zeros(cls, causes: SparseRows, listed: ListedItems) -> Attributions:
        return cls(causes, padded_zeros(len(causes.columns), listed.shape[1]))

    def scaled(self, factors: NDArray[np.floating]) -> Attributions:
        """Times a factor for each query and place, or for each query if there is one column."""
        amounts, width = np.nan_to_num(self.amounts), factors.shape[1]
        amounts[:, : width if width > 1 else None] *= np.repeat(factors, self.causes.row_counts, axis=0)
        return replace(self, amounts=amounts)

    def totals(self, places: int) -> Matrix:
        sums, filled = np.zeros((len(self.causes), places), np.float32), self.causes.row_counts > 0
        sums[filled] = np.add.reduceat(self.amounts[:, :places], self.causes.row_start[:-1][filled])
        return sums


@dataclass(frozen=True, eq=False)
class Explanation:
    """A listed item's score is its `baseline` plus its amounts in all the `parts`."""

    parts: tuple[Attributions, ...] = ()
    baseline: Matrix | float = 0.0
    """What comes from no one cause: biases, popularity, and a prior from the user's attributes."""
    exact: bool = True
    """Otherwise the amounts have the right sum, and how it is divided is an estimate."""


def through_sparse_rows(
    weights: SparseRows, own: SparseRows, aims: SparseRows, listed: ListedItems
) -> Attributions:
    """For a score of Σ weight × (the history item's row of `own` · the listed item's row of `aims`)."""
    attributions = Attributions.zeros(weights, listed)
    most = min(int(aims.row_counts[listed].sum(axis=1).max(initial=0)), aims.n_columns)
    kernels.through_sparse_rows(
        *weights.arrays,
        *own.arrays,
        *aims.arrays,
        listed,
        attributions.amounts,
        np.zeros(aims.n_columns, np.int32),
        padded_zeros(most + 1, listed.shape[1]),
    )
    return attributions


def through_ridge(
    weights: SparseRows,
    targets: NDArray[np.float32],
    fixed: Matrix,
    diagonals: NDArray[np.floating],
    n_factors: int,
    listed: ListedItems,
    pulls: Matrix | None = None,
) -> Explanation:
    """For a vector that solves a ridge regression on the history, and so is linear in its targets.

    Hu, Koren and Volinsky (2008), section 5. The arguments are those of `kernels.attribution.through_ridge`.
    """
    attributions, (count, places), width = Attributions.zeros(weights, listed), listed.shape, fixed.shape[1]
    pulled = padded_zeros(count, places)
    kernels.through_ridge(
        *(*weights.arrays, targets, fixed, np.ascontiguousarray(diagonals, np.float32)),
        *(fixed[:0] if pulls is None else pulls, n_factors, listed, attributions.amounts, pulled),
        *(padded_zeros(width, width), padded_zeros(width, places), padded_zeros(kernels.TILE, width)),
        np.empty(width, np.float32),
    )
    return Explanation((attributions,), pulled[:, :places])


def by_similarity(likes: SparseRows, directions: Matrix, listed: ListedItems, totals: Matrix) -> Attributions:
    """`totals`, divided among the liked items by their squared cosines with the listed one, if above 0."""
    attributions = Attributions.zeros(likes, listed)
    sides = padded_zeros(directions.shape[1], listed.shape[1])
    kernels.through_products(likes.row_start, likes.columns, directions, listed, attributions.amounts, sides)
    attributions.amounts[:] = (np.square(attributions.amounts.clip(0)) + np.float32(1e-6)) * likes.values[
        :, None
    ]
    return attributions.scaled(totals / attributions.totals(listed.shape[1]).clip(1e-20))
