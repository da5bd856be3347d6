"""Ranked lists for a batch of queries, filled by one source after another."""

import numpy as np
from numpy.typing import NDArray

from penchant.data.sparse import SparseRows
from penchant.kernels import top_k
from penchant.ranking.exclusions import Exclusions
from penchant.ranking.filters import Allowed
from penchant.runtime import parallel
from penchant.scoring.base import Rankable, TopK


class Lists(TopK):
    """Top-k lists that record the source of each place."""

    def __init__(self, n_queries: int, k: int) -> None:
        super().__init__(n_queries, k)
        self.origins = np.zeros((n_queries, k), np.uint8)
        """For each place, the position in `sources` of whoever filled it."""
        self.sources: list[str] = []

    @property
    def full(self) -> bool:
        counts = self.counts
        return counts.item() == self.k if len(counts) == 1 else not np.count_nonzero(counts != self.k)

    def flattened(
        self,
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32], NDArray[np.uint8]]:
        """The item, rank, score and origin of each filled place, list after list."""
        places = slice(None) if self.full else np.flatnonzero(self.filled())
        ranks = np.empty_like(self.items)
        ranks[:] = np.arange(1, self.k + 1)
        return (
            self.items.ravel()[places],
            ranks.ravel()[places],
            self.scores.ravel()[places],
            self.origins.ravel()[places],
        )

    def as_rows(self, n_items: int) -> SparseRows:
        """A 1 for each listed item."""
        return SparseRows.from_places(self.items, self.scores, self.filled(), n_items).as_ones()

    def number_of(self, source: str) -> int:
        if source not in self.sources:
            self.sources.append(source)
        return self.sources.index(source)

    def came_from(self, source: str) -> NDArray[np.bool_]:
        return np.asarray(self.origins == (self.sources.index(source) if source in self.sources else -1))

    def _hand_to(self, source: str) -> None:
        if number := self.number_of(source):
            self.origins[~self.filled()] = number

    def add_best(self, source: str, scores: Rankable, excluded: Exclusions, allowed: Allowed) -> None:
        """Fill up from the whole catalogue."""
        self._hand_to(source)
        scores.fill(self, excluded, allowed)

    def add_best_of(self, source: str, candidates: SparseRows) -> None:
        """Fill up from each query's own row of candidates, whose values are scores or NaN for none."""
        self._hand_to(source)

        def fill(start: int, stop: int) -> None:
            into = self.items.reshape(-1), self.scores, self.counts
            top_k.top_of_candidates(start, stop, *candidates.arrays, *into, np.empty(self.k, np.int64))

        parallel.run(fill, parallel.row_spans(candidates.row_start))
