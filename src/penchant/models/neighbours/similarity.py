"""How alike two rows are, for the neighbour models. For rows a and b, with shrinkage h:

    cosine   a·b / (‖a‖ ‖b‖ + h)
    jaccard  a·b / (‖a‖² + ‖b‖² − a·b + h), which on 0s and 1s is the overlap over the union
    bm25     the cosine, once each entry v is idf × v (k₁ + 1) / (v + k₁ (1 − b + b × length / mean length))
    pearson  the cosine of the residuals over the n co-rated entries alone, times (n − 1) / (n − 1 + h)

A residual is a rating less the biases. Koren, "Factor in the Neighbors" (2010), section 2.2; Robertson
and Zaragoza, "The Probabilistic Relevance Framework: BM25 and Beyond" (2009).
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from penchant.data.histories import Histories
from penchant.data.sparse import SparseRows
from penchant.kernels.sparse_products import CO_RATED, OVERLAP, SCALED, mean_over_neighbours
from penchant.models.baselines.bias import Bias, BiasFit
from penchant.models.context import FitContext
from penchant.models.neighbours.item_weights import Neighbors
from penchant.models.search_space import SearchSpace
from penchant.models.weighting import RankingModel
from penchant.runtime import parallel
from penchant.runtime.options import NonNegative
from penchant.scoring.sparse import SparseProducts, sorted_pairs

_RULES = {"cosine": SCALED, "bm25": SCALED, "jaccard": OVERLAP, "pearson": CO_RATED}
_K1, _B = 1.2, 0.75
_PRIOR_NEIGHBOURS = 3  # a prediction is damped as if by this many typical neighbours with no residual


@dataclass(frozen=True, kw_only=True)
class NeighbourModel(RankingModel):
    predicts_ratings = True

    neighbors: Neighbors = 100
    similarity: Annotated[
        Literal["cosine", "pearson", "jaccard", "bm25"],
        Meta(description="Pearson needs ratings, and is the best at predicting them."),
    ] = "cosine"
    shrinkage: Annotated[
        NonNegative | None,
        Meta(description="Weakens a similarity that rests on little: 400 for pearson, otherwise 10."),
    ] = None

    @property
    def needs_ratings(self) -> bool:
        return self.similarity == "pearson"

    def search_space(self, space: SearchSpace) -> dict[str, Any]:
        options = super().search_space(space) | {
            "neighbors": space.step("neighbors", [20, 50, 100, 200, 400, 800])
        }
        if self.needs_ratings:
            return options | {"shrinkage": space.scale("shrinkage", 20, 2_000)}
        similarity = space.step("similarity", ["jaccard", "cosine", "bm25"])
        return options | {"similarity": similarity, "shrinkage": space.scale("shrinkage", 0.3, 200)}

    def measure(self, rows: SparseRows) -> Measure:
        shrinkage = (400.0 if self.needs_ratings else 10.0) if self.shrinkage is None else self.shrinkage
        return Measure(self.similarity, min(shrinkage, 1e15), self.neighbors, rows.typical_count, len(rows))

    def biases(self, histories: Histories) -> BiasFit | None:
        return Bias().fit(histories, FitContext()) if histories.scale else None


@dataclass(frozen=True)
class Measure:
    kind: str
    shrinkage: float
    neighbors: int
    typical_count: float
    n_rows: int

    def weighted(self, rows: SparseRows, column_counts: NDArray[np.int64]) -> SparseRows:
        """Rows as they are compared. `column_counts` are those of all the rows."""
        if self.kind != "bm25":
            return rows
        rarity = np.log1p((self.n_rows - column_counts + 0.5) / (column_counts + 0.5))
        length = np.repeat(_K1 * (1 - _B + _B * rows.row_counts / self.typical_count), rows.row_counts)
        return rows.with_values(rows.values * (_K1 + 1) / (rows.values + length)).scaled(columns=rarity)

    def sizes(self, rows: SparseRows) -> NDArray[np.float64]:
        squares = (
            rows.row_counts.astype(float) if rows.is_binary else rows.with_values(rows.values**2).row_sums()
        )
        return squares if self.kind == "jaccard" else np.sqrt(squares)

    def nearest(
        self,
        rows: SparseRows,
        by_column: SparseRows,
        sizes: NDArray[np.float64],
        itself: NDArray[np.int32] | None = None,
    ) -> SparseRows:
        """Each row's neighbours, but `itself`, among the rows that `by_column` is the transpose of."""
        each, own_sizes = (
            np.arange(len(rows), dtype=np.int32),
            self.sizes(rows) if itself is None else sizes[itself],
        )
        return SparseProducts(
            rows, each, by_column, _RULES[self.kind], own_sizes, sizes, self.shrinkage
        ).pruned(self.neighbors, itself)


def residuals_of(
    ratings: SparseRows, user_offsets: NDArray[np.float32], item_offsets: NDArray[np.float32]
) -> SparseRows:
    return ratings.with_values(
        ratings.values - np.repeat(user_offsets, ratings.row_counts) - item_offsets[ratings.columns]
    )


def mean_residuals(
    raters: NDArray[np.int32], subjects: NDArray[np.int32], residuals: SparseRows, neighbours: SparseRows
) -> NDArray[np.float32]:
    """For each pair, row `rater` of `residuals` averaged over row `subject` of `neighbours`."""
    order, sample = sorted_pairs(raters, subjects), neighbours.values[:: len(neighbours.values) // 10_000 + 1]
    damping = _PRIOR_NEIGHBOURS * float(sample.mean()) if len(sample) else 0.0
    ordered, means = (raters[order], subjects[order]), np.empty(len(order), np.float32)

    def fill(start: int, stop: int) -> None:
        mean_over_neighbours(
            *(start, stop, *ordered, residuals.row_start, residuals.columns, residuals.values),
            *(neighbours.row_start, neighbours.columns, neighbours.values, damping),
            *(means, np.zeros((2, residuals.n_columns), np.float32)),
        )

    parallel.run(fill, parallel.spans(len(order), 20_000))
    result = np.zeros(len(raters), np.float32)
    result[order] = means
    return result
