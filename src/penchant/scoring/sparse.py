"""Scores that are sparse rows, such as histories, times a sparse matrix."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from penchant.data import pairs
from penchant.data.sparse import SparseRows, starts_of
from penchant.kernels import sparse_products
from penchant.kernels.jit import Floats, Indices, Longs, Matrix
from penchant.kernels.simd import padded, padded_zeros
from penchant.kernels.sparse_products import CO_RATED, SCALED
from penchant.kernels.sums import add_sparse_products
from penchant.runtime import parallel, progress
from penchant.scoring.attribution import Explanation, ListedItems, through_sparse_rows
from penchant.scoring.base import Excluded, ItemMask, Scores, TopK, item_marks

_ROWS_PER_CHUNK = 64
_QUERIES_PER_CHUNK = 128
_PAIRS_PER_CHUNK = 20_000


@dataclass(frozen=True, eq=False)
class SparseProducts(Scores):
    """Query q scores row `rows[q]` of `left` × `right`. Where that is not above 0, it gives no score.

    The other fields turn sums into similarities; see `kernels.sparse_products`.
    """

    left: SparseRows
    rows: NDArray[np.int32]
    right: SparseRows
    rule: int = SCALED
    row_sizes: NDArray[np.floating] | None = None
    column_sizes: NDArray[np.floating] | None = None
    shrinkage: float = 0.0

    @functools.cached_property
    def _factors(self) -> tuple[Longs, Indices, Floats, Longs, Indices, Floats, Indices, Matrix]:
        left, right = self.left, self.right
        values = right.values[:0] if right.is_binary and self.rule != CO_RATED else right.values
        return (
            left.row_start,
            left.columns,
            left.values,
            right.row_start,
            right.columns,
            values,
            *right.fullest_rows,
        )

    @functools.cached_property
    def _sizes(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        rows = np.ones(len(self.left)) if self.row_sizes is None else self.row_sizes
        if self.column_sizes is None:
            return rows.astype(np.float32), _padded_ones(self.right.n_columns)
        return rows.astype(np.float32), padded(self.column_sizes[None])

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        parallel.run(
            self._fill_span, parallel.spans(len(lists), _QUERIES_PER_CHUNK), lists, excluded, allowed
        )

    def _fill_span(self, start: int, stop: int, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        matrix, rows = excluded
        sums = padded_zeros(4 if self.rule == CO_RATED else 1, self.right.n_columns)
        sparse_products.top_of_sparse_products(
            start, stop, self.rows, *self._factors, self.rule, *self._sizes, self.shrinkage,
            rows, matrix.row_start, matrix.columns,
            lists.items.reshape(-1), lists.scores, lists.counts, item_marks(matrix.n_columns, allowed),
            np.empty(lists.k, np.int64), sums,
        )  # fmt: skip

    def add_to(
        self, totals: NDArray[np.float32], positions: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> None:
        sums = padded_zeros(1, self.right.n_columns)
        add_sparse_products(self.rows[positions], weights, *self._factors, totals, sums)

    def explained(self, listed: ListedItems) -> Explanation:
        """Where the left side is each query's own history, and sums are plain."""
        identity = SparseRows.identity(self.right.n_columns)
        return Explanation((through_sparse_rows(self.left, self.right, identity, listed),))

    def pruned(self, k: int, itself: NDArray[np.int32] | None = None) -> SparseRows:
        """Each query's best `k` columns, best first, apart from the column `itself[q]`."""
        count, width = len(self.rows), self.right.n_columns
        lists = TopK(count, min(k, width))
        excluded = SparseRows.one_each(np.zeros(0, np.int32) if itself is None else itself, width)
        excluded_rows = (np.full(count, -1) if itself is None else np.arange(count)).astype(np.int32)[:, None]
        with (
            progress.task("Finding neighbours", count)
            if count > _ROWS_PER_CHUNK
            else progress.unseen() as advance
        ):

            def fill(start: int, stop: int) -> None:
                self._fill_span(start, stop, lists, (excluded, excluded_rows), None)
                advance(stop - start)

            parallel.run(fill, parallel.spans(count, _ROWS_PER_CHUNK))
        filled = lists.filled()
        return SparseRows(starts_of(lists.counts), lists.items[filled], lists.scores[filled], width)

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        """The plain product for each (query, item) pair, or NaN where it is not above 0."""
        rows = self.rows[positions]
        order = sorted_pairs(rows, items)
        picked, arguments = np.empty(len(order), np.float32), (rows[order], items[order], *self._factors)

        def pick(start: int, stop: int) -> None:
            sparse_products.pick_from_products(
                start, stop, *arguments, picked, padded_zeros(1, self.right.n_columns)
            )

        parallel.run(pick, parallel.spans(len(order), _PAIRS_PER_CHUNK))
        scores = np.full(len(items), np.nan, np.float32)
        scores[order[picked > 0]] = picked[picked > 0]
        return scores


@functools.lru_cache(maxsize=4)
def _padded_ones(count: int) -> Matrix:
    """Kept, or each single query would take time in proportion to the catalogue."""
    return padded(np.ones((1, count), np.float32))


def sorted_pairs(rows: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.integer]:
    """The positions of the pairs that have no −1, in order of row."""
    known = np.flatnonzero((rows >= 0) & (columns >= 0))
    return known[pairs.pair_order(rows[known], columns[known])]
