"""What every kind of scores can do, and the top-k lists that it fills."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels.heaps import EXCLUDED
from penchant.kernels.jit import Matrix
from penchant.kernels.propagation import BLOCK
from penchant.kernels.sums import top_of_rows
from penchant.runtime import parallel, progress

type Excluded = tuple[SparseRows, NDArray[np.int32]]
"""A matrix, and for each query the rows of it whose items that query may not have."""
type ItemMask = NDArray[np.bool_] | None
"""The items that any query may have. None is all."""


class Rankable(Protocol):
    """A batch of queries' scores for the whole catalogue, computed only as far as they are asked for."""

    def at(self, positions: NDArray[np.int32], items: NDArray[np.int32]) -> NDArray[np.float32]:
        """The score of each (query, item) pair, or NaN where there is none."""

    def fill(self, lists: TopK, excluded: Excluded, allowed: ItemMask) -> None:
        """Fill each query's empty places with its best items."""


class Scores(Rankable, Protocol):
    """A model's scores, which a blend can also add up."""

    def add_to(self, totals: Matrix, positions: NDArray[np.int32], weights: NDArray[np.float32]) -> None:
        """Add a weighted row of `centred` scores to `totals` for each of up to BLOCK queries."""

    def centred(self) -> Scores:
        """Without `query_offsets`."""
        return self

    def query_offsets(self) -> Matrix | float:
        """A column of what each query adds to every item alike, such as a user's mean rating."""
        return 0.0


def item_marks(n_items: int, allowed: ItemMask) -> NDArray[np.uint8]:
    """A kernel's scratch array, with the items that are not allowed already marked."""
    return np.zeros(n_items, np.uint8) if allowed is None else ~allowed * np.uint8(EXCLUDED)


class TopK:
    """Query q's list is the first `counts[q]` of `items[q]`, best first."""

    def __init__(self, n_queries: int, k: int) -> None:
        self.k = k
        self.items = np.empty((n_queries, k), np.int32)
        self.scores = np.empty((n_queries, k), np.float32)
        self.counts = np.zeros(n_queries, np.int32)

    def __len__(self) -> int:
        return len(self.counts)

    def filled(self) -> NDArray[np.bool_]:
        """Which places, queries × k, hold an item."""
        return np.arange(self.k) < self.counts[:, None]

    def padded(self) -> NDArray[np.int32]:
        """The items, queries × k, with −1 in the empty places."""
        return np.where(self.filled(), self.items, np.int32(-1))

    def add_rows(self, first: int, totals: Matrix, excluded: Excluded, allowed: ItemMask) -> None:
        """Fill the lists from `first` on, each from its padded row of `totals`."""
        matrix, rows = excluded
        into = self.items.ravel(), self.scores, self.counts
        scratch = item_marks(matrix.n_columns, allowed), np.empty(self.k, np.int64)
        top_of_rows(first, totals, rows, matrix.row_start, matrix.columns, *into, *scratch)

    def in_blocks(self, fill: Callable[[int, int], None]) -> None:
        """Call `fill(start, stop)` for each BLOCK of queries."""
        if len(self) <= BLOCK:
            return fill(0, len(self)) if len(self) else None

        def reported(start: int, stop: int) -> None:
            fill(start, stop)
            advance(stop - start)

        with progress.task("Scoring", len(self)) as advance, parallel.single_threaded_blas():
            parallel.run(reported, parallel.spans(len(self), BLOCK))
        return None
